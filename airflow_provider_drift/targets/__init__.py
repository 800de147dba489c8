"""The table that a batch is for: its constraints, and writing rows into it. One module for each database."""
