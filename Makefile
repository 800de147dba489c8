# The newest Python on the PATH is not always one that Airflow supports: `make demo PYTHON=python3.12`.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt
ON_A_SCHEDULER := $(foreach part,operators sensors,tests/$(part) tests/servers/$(part)) tests/servers/ui \
	--ignore tests/operators/test_recipes.py
ON_OLD_LIBRARIES := tests/servers/conformance tests/servers/sources/lakes tests/scan tests/checks/test_matrix.py \
	tests/sources/formats/test_json_columns.py tests/servers/registry/test_propagation.py \
	tests/servers/load/test_loading.py

# Without cached bytecode every Airflow process takes several seconds longer to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo ui test test-quick test-releases test-slow test-3.2 test-3.3 test-git test-emulators install spark bench lint constraints

demo: .venv/.core
	$(BIN)/python dags_examples/demo.py

ui: install
	exec $(BIN)/python -m scripts.ui

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m 'not slow' $(ARGS)

test-quick: install
	$(BIN)/pytest --numprocesses 2 --ignore tests/servers -m 'not slow' $(ARGS)

# What takes too long for `make test`, two jobs at a time and the longest first.
test-releases: install spark
	$(MAKE) --jobs 2 --keep-going --output-sync=target test-3.2 test-3.3 test-slow test-git test-emulators

test-3.2: install
	scripts/test-release.sh 3.2.1 wheel --xcom-in-files $(ON_A_SCHEDULER) tests/servers/fab $(ON_OLD_LIBRARIES) -k 'not spark' $(ARGS)

test-3.3: install
	scripts/test-release.sh 3.3.1 wheel --celery $(ON_A_SCHEDULER) $(ARGS)

test-slow: install spark
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m slow $(ARGS)

test-git: install
	scripts/test-release.sh 3.3.1 git

test-emulators: install
	scripts/test-emulators.sh $(ARGS)

install: .venv/.all

# The server that the Spark tests start, which also needs Java.
spark: .venv/.spark

# For example `make bench ARGS='entities --scale 0.1'`. Data and the peers' environments go to .bench/.
bench: install
	$(BIN)/python -m benchmarks.peers $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Keeps the pins that still fit. `make constraints ARGS=--upgrade` moves them all.
constraints: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

# In a folder of its own, since it would overwrite pyspark-client, whose version it must have.
.venv/.spark: constraints.txt | $(BIN)/uv
	$(INSTALL) --no-deps --target .venv/spark $$(sed -n 's/^pyspark-client\(==[^ ]*\).*/pyspark\1/p' constraints.txt)
	@touch $@

.venv/.all: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable . --requirements pyproject.toml --all-extras --group dev
	@touch $@ .venv/.core
