"""Tables and queries: one module for each database, and one for any other."""
