"""Values: types, contracts, declarations of sources and checks, issues and reports."""
