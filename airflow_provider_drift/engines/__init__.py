"""Engines attach sources and run the checks."""
