import os
import tempfile
from pathlib import Path

import pytest

pytest_plugins = ["tests.support.services", "tests.support.spark"]

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SLOW = (
    "tests/servers/engines/spark/",
    "tests/gate/test_peak_memory.py",
    "tests/servers/operators/test_blocking.py",
    "tests/servers/sensors/",
    "tests/servers/ui/test_quickstart.py",
    "tests/servers/sources/sql/test_example_dags.py",
    "tests/operators/test_recipes.py",
)


def pytest_addoption(parser):
    parser.addoption("--xcom-in-files", action="store_true", help="the operators keep XCom in object storage")
    parser.addoption("--celery", action="store_true", help="the operators use the Celery executor and Redis")


def pytest_configure(config):
    # Keeps tests away from the connections and the store of whoever runs them.
    home = tempfile.TemporaryDirectory(prefix="drift-airflow-")
    config.add_cleanup(home.cleanup)
    os.environ["AIRFLOW_HOME"] = home.name


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # The tests of one folder share servers that are slow to start, so they go to one worker.
    for item in items:
        item.add_marker(pytest.mark.xdist_group("-".join(item.path.parts[-3:-1])))
        is_on_spark = hasattr(item, "callspec") and item.callspec.params.get("backend") == "spark"
        if is_on_spark or item.nodeid.startswith(SLOW):
            item.add_marker(pytest.mark.slow)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.keys() & {"skipped", "xfailed"}:
        reporter.write_line("\nSome tests were skipped. In CI every test must run.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED_DATA
