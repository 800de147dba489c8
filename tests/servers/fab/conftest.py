from importlib.util import find_spec

# Only the environments of `make test-releases` have this provider.
collect_ignore_glob = [] if find_spec("airflow.providers.fab") else ["test_*.py"]
