"""After the scan: the queries on keys, within one source and between two."""
