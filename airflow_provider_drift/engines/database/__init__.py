"""The engine that runs checks where the rows are."""
