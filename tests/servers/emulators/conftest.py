# These need the Azure and Google providers, so `make test-emulators` runs them in its own environment.
collect_ignore_glob = ["test_*.py"]
