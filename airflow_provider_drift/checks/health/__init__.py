"""What ``BatchHealth`` means: the limits that are stated, and those learned from earlier batches."""
