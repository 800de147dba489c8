"""From findings to the issues, coverage and proposals of one report."""
