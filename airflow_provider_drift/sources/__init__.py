"""Readers: a declared source becomes a manifest and blocks of rows."""
