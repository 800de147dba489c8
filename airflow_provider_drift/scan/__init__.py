"""The one pass over a source, which every engine shares: each block is checked against the contract."""
