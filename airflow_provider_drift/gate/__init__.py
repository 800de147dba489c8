"""Running a gate, from declared checks to a report."""
