"""Loading a checked batch into a table, and bringing that table into line with its contract."""
