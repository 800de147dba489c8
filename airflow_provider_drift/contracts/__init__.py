"""Contracts from and to other notations."""
