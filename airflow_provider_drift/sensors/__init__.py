"""Sensors for schemas, issues and contracts."""
