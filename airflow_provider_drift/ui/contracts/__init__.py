"""The pages and the API for contracts and proposals."""
