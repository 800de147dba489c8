"""The engine that needs no server: Arrow reads and proves, DuckDB judges and joins."""
