"""The values of a block, whether they came as text, as typed columns or as JSON."""
