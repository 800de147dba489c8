"""Finding, pinning and opening files, on this machine or in an object store."""
