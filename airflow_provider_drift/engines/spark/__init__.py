"""Spark: executors run the embedded readers and walks, and Spark SQL joins what they keep."""
