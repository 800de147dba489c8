"""The page of one source: its batches over time."""
