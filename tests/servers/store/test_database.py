import json
import shutil
import traceback
from urllib.parse import quote

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from airflow_provider_drift import Baseline, Contract, Files, SchemaDrift, registry, run_checks, store
from airflow_provider_drift.cli.main import main
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.model.conditions import ContractAccepted, NoOpenIssues, SchemaMatches
from airflow_provider_drift.model.errors import StoreError
from airflow_provider_drift.sensors.conditions import look
from airflow_provider_drift.store import tables
from airflow_provider_drift.store.database import MIGRATIONS, REVISIONS, VERSION_TABLE, writing
from tests.servers.store.reports import drift, report, run
from tests.support.services import PASSWORD, free_port


def test_the_migrations_build_the_tables_beside_anothers_alembic_version(database):
    database.execute(
        "CREATE TABLE alembic_version (version_num varchar(32))",
        "INSERT INTO alembic_version VALUES ('theirs')",
    )
    assert store.fetch_issues(conn_id=database.conn_id).total == 0
    assert database.execute("SELECT * FROM alembic_version") == [("theirs",)]
    database.execute("DROP TABLE alembic_version")
    with database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []


def test_every_migration_is_listed():
    scripts = ScriptDirectory(MIGRATIONS).walk_revisions()
    assert tuple(script.revision for script in scripts)[::-1] == REVISIONS


def test_a_later_migration_is_applied_on_first_use_and_refused_by_this_release(
    database, tmp_path, monkeypatch
):
    store.record_report(report(drift()), run=run(), conn_id=database.conn_id)
    later = shutil.copytree(MIGRATIONS, tmp_path / "migrations")
    (later / "versions" / "later.py").write_text(
        f"revision, down_revision = 'later', {REVISIONS[-1]!r}\ndef upgrade(): pass\n"
    )
    with monkeypatch.context() as newer_release:
        newer_release.setattr("airflow_provider_drift.store.database.MIGRATIONS", later)
        newer_release.setattr("airflow_provider_drift.store.database.REVISIONS", (*REVISIONS, "later"))
        assert store.fetch_issues(conn_id=database.conn_id).total == 1

    with pytest.raises(StoreError, match="version later, written by a newer release"):
        store.record_report(report(), conn_id=database.conn_id)
    with pytest.raises(StoreError, match="newer release"):
        store.summary(conn_id=database.conn_id)
    assert database.execute("SELECT state FROM drift_issue") == [("open",)]


def test_a_first_migration_that_was_cut_off_is_finished(mariadb):
    store.upgrade(conn_id=mariadb.conn_id)
    mariadb.execute(
        "DELETE FROM drift_version",
        "DROP TABLE drift_waiver",
        "DROP INDEX ix_drift_issue_scope ON drift_issue",
    )
    assert len(store.record_report(report(drift()), conn_id=mariadb.conn_id).opened) == 1
    assert "ix_drift_issue_scope" in [
        index["name"] for index in sa.inspect(mariadb.engine).get_indexes("drift_issue")
    ]


def test_a_writer_gives_up_on_a_held_lock_and_readers_do_not_wait(default_store, monkeypatch):
    monkeypatch.setattr("airflow_provider_drift.store.database.LOCK_SECONDS", 0.2)
    with writing(None):
        assert store.fetch_issues().total == 0
        with pytest.raises(StoreError, match=r"lock|another writer"):
            store.record_report(report())


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
@pytest.mark.parametrize("fault", ["port", "password", "schema", "tls"])
def test_a_store_that_fails_says_so_without_its_password(request, monkeypatch, kind, fault):
    tls = {"sslmode": "require"} if kind == "postgres" else {"ssl_mode": "REQUIRED"}
    changes = {
        "port": {"port": free_port()},
        "password": {"password": PASSWORD + "x"},
        "schema": {"schema": PASSWORD},
        "tls": {"extra": tls},
    }
    monkeypatch.setenv("AIRFLOW_CONN_BROKEN", request.getfixturevalue(kind).connection_json(**changes[fault]))
    with pytest.raises(StoreError, match="The store at the connection 'broken' failed") as raised:
        store.record_report(report(), conn_id="broken")
    shown = "".join(traceback.format_exception(raised.value))
    assert PASSWORD not in shown
    assert quote(PASSWORD, safe="") not in shown


def test_a_mysql_database_in_latin1_still_holds_any_name(mariadb):
    mariadb.execute(f"ALTER DATABASE {mariadb.url.database} CHARACTER SET latin1")
    recorded = store.record_report(report(drift("😀"), drift("😁")), conn_id=mariadb.conn_id, by="李")
    assert [group["field"] for group in store.summary("field", conn_id=mariadb.conn_id)] == ["😀", "😁"]
    assert store.issue_events(recorded.issue_ids[0], conn_id=mariadb.conn_id)[0].by == "李"


@pytest.fixture
def home(tmp_path, monkeypatch):
    # Airflow reads its own home once, on import.
    import airflow  # noqa: F401

    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("AIRFLOW__CORE__EXECUTOR", "LocalExecutor")
    monkeypatch.delenv("AIRFLOW_CONN_DRIFT_DEFAULT", raising=False)
    return tmp_path


def test_without_a_connection_the_store_is_a_file_in_the_airflow_home(home):
    store.record_report(report(drift()))
    assert (home / "drift.db").is_file()
    assert store.fetch_issues(conn_id="drift_default").total == 1


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("AIRFLOW__CORE__EXECUTOR", "CeleryExecutor", "CeleryExecutor.*'drift_default'"),
        ("AIRFLOW__CORE__EXECUTOR", "LocalExecutor,edge:some.module.EdgeExecutor", "EdgeExecutor"),
        ("AIRFLOW_IS_K8S_EXECUTOR_POD", "True", "KubernetesExecutor"),
        (
            "AIRFLOW_CONN_DRIFT_DEFAULT",
            "postgres://me:hunter2@127.0.0.1:no_port/db",
            "could not be looked up",
        ),
        (
            "AIRFLOW_CONN_DRIFT_DEFAULT",
            '{"conn_type": "postgres", "password": "hunter2"',
            "could not be looked up",
        ),
        ("AIRFLOW_CONN_DRIFT_DEFAULT", "http://127.0.0.1", "postgres, mysql or sqlite"),
        ("AIRFLOW_CONN_DRIFT_DEFAULT", "sqlite://", "path of a file"),
    ],
)
def test_when_the_local_file_is_no_substitute(home, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(StoreError, match=message) as raised:
        store.record_report(report(drift()))
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert not (home / "drift.db").exists()


def test_only_the_default_connection_may_be_missing(home):
    with pytest.raises(StoreError, match="'drfit' is not defined"):
        store.fetch_issues(conn_id="drfit")


@pytest.mark.parametrize(
    "spelling", ["sqlite://{}", "sqlite:///{}", '{{"conn_type": "sqlite", "host": "{}"}}']
)
def test_spellings_of_a_sqlite_connection(tmp_path, monkeypatch, spelling):
    monkeypatch.setenv("AIRFLOW_CONN_MINE", spelling.format(tmp_path / "Mine.db"))
    store.upgrade(conn_id="mine")
    assert (tmp_path / "Mine.db").is_file()


def test_a_file_that_is_no_database_is_left_alone(tmp_path, monkeypatch):
    (path := tmp_path / "notes.txt").write_text("not a database " * 20)
    monkeypatch.setenv("AIRFLOW_CONN_MINE", json.dumps({"conn_type": "sqlite", "host": str(path)}))
    with pytest.raises(StoreError, match=r"notes\.txt failed: file is not a database"):
        store.record_report(report(), conn_id="mine")
    assert path.read_text() == "not a database " * 20


@pytest.mark.parametrize("is_named", [False, True])
def test_reading_and_acting_create_no_file(home, monkeypatch, capsys, is_named):
    if is_named:
        named = {"conn_type": "sqlite", "host": str(home / "drift.db")}
        monkeypatch.setenv("AIRFLOW_CONN_DRIFT_DEFAULT", json.dumps(named))
    (feed := home / "feed.csv").write_text("id\n1\n")
    assert (store.fetch_issues().total, store.source_states(), registry.list_contracts()) == (0, [], [])
    assert not run_checks(SchemaDrift(Files(feed, contract=Baseline()))).blocked
    with pytest.raises(StoreError, match=r"no store at.*'drift_default'"):
        store.clear(issue_id=1, by="ada")
    for command in ("issues list", "issues summary", "contracts list"):
        assert main(command.split()) == 0
        assert "There is no store" in capsys.readouterr().err
    waiting = [
        clean := NoOpenIssues(contract=None, source=None, severity=None),
        ContractAccepted(contract=None, proposal_id=1, version=None),
        SchemaMatches(fail_on="critical", source=Files(feed, contract="ids")),
        SchemaMatches(fail_on="critical", source=Files(feed, contract=Baseline())),
    ]
    assert [look(condition, Options())["status"] for condition in waiting] == ["no_store"] * 4
    assert (
        look(SchemaMatches(fail_on="critical", source=Files(feed, contract={"id": "int"})), Options())[
            "status"
        ]
        == "met"
    )
    assert not (home / "drift.db").exists()

    run_checks(SchemaDrift(Files(feed, contract=Baseline())), persist=True)
    assert (store.why_absent(), look(clean, Options())["status"]) == (None, "met")


def test_registering_a_contract_creates_the_file(home):
    registry.register(Contract("ids", {"id": "int"}), by="ada")
    assert (home / "drift.db").is_file()
