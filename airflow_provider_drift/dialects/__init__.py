"""What differs between SQL engines."""
