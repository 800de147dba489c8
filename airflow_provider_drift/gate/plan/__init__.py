"""Before any row is read: open the sources, find their contracts, and choose an engine for each check."""
