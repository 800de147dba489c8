"""What it takes for a value to have a type, or to become another."""
