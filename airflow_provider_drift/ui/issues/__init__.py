"""The pages and the API for working on issues."""
