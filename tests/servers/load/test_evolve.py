"""Bringing a live table to its contract, on each database."""

from concurrent.futures import ThreadPoolExecutor, wait
from decimal import Decimal

import pytest
import sqlalchemy as sa
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_drift import (
    Baseline,
    Contract,
    Files,
    SchemaDrift,
    SchemaPropagationOperator,
    Table,
    registry,
    run_checks,
    run_load,
)
from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.load.evolve import fit_table
from airflow_provider_drift.model.errors import ConfigError, UnreachableError
from tests.support.tasks import TaskInstance

ODD = "it's \\'; -- 100%"


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv(
        "AIRFLOW_CONN_DRIFT_DEFAULT", f'{{"conn_type": "sqlite", "host": "{tmp_path}/store.db"}}'
    )


def fit(database, contract, *, evolve=True, confirm=(), path="unread.csv"):
    source, target = Files(path, contract=contract), Table("t", conn_id=database.conn_id)
    return fit_table(source, target, Options(persist=True), evolve=evolve, confirm=confirm)


def register(*versions):
    for fields in versions:
        registry.register(Contract("c", fields), by="ann", confirm_unreadable=True)


def columns(database):
    return {column["name"]: column for column in sa.inspect(database.engine).get_columns("t")}


def test_a_missing_table_is_made_with_its_keys_and_defaults_and_then_fits(database):
    types = "tinyint smallint int bigint ubigint float double decimal decimal(9,2) boolean varchar(5) string "
    types += "uuid binary date time timestamp timestamptz datetime json any list<int> varchar(20000)"
    fields = {f"c{place}": type_ for place, type_ in enumerate(types.split())}
    fields |= {"id": "string", "code": "int unique", "note": {"type": "string not null", "default": ODD}}
    contract = Contract("t", fields | {"flag": "boolean default true"}, primary_key="id")
    assert len(fit(database, contract).applied) == 1
    again = fit(database, contract, confirm=list(fields))
    assert (again.applied, again.pending) == ([], [])
    database.execute("INSERT INTO t (id, code) VALUES ('a', 1), ('A', 2)")
    assert database.execute("SELECT note, flag FROM t") == [(ODD, True)] * 2
    for values in ("('a', 3)", "('b', 1)", "(NULL, 4)"):
        with pytest.raises(sa.exc.DBAPIError):
            database.execute(f"INSERT INTO t (id, code) VALUES {values}")


def test_a_wider_table_fits_and_a_narrower_one_is_widened_in_its_own_spelling(database):
    database.execute(
        "CREATE TABLE t (id bigint PRIMARY KEY, deaths smallint NOT NULL, name varchar(3), note text, "
        "price decimal(6,2), loaded_at date)",
        "INSERT INTO t VALUES (1, 7, 'abc', 'x', 1234.5, NULL)",
    )
    fields = {"ID": "int", "Deaths": "smallint not null", "Note": "varchar(2) not null"}
    assert fit(database, Contract("t", fields)).applied == []
    fields |= {"Deaths": "bigint", "Name": "varchar(9)", "Price": "decimal(5,3)", "Recovered": "int not null"}
    wanted = Contract("t", fields)
    pending = fit(database, wanted, evolve=False).pending
    assert "recovered" not in columns(database)
    done = fit(database, wanted)
    assert (done.applied, done.pending, done.columns["Recovered"]) == (pending, [], "recovered")
    database.execute("INSERT INTO t VALUES (2, 5000000000, 'abcdefghi', 'y', 1.125, NULL, 1)")
    database.execute("INSERT INTO t (id) VALUES (3)")
    assert database.execute("SELECT deaths, name, price, recovered FROM t ORDER BY id")[:2] == [
        (7, "abc", Decimal("1234.5"), None),
        (5000000000, "abcdefghi", Decimal("1.125"), 1),
    ]
    report = run_checks(SchemaDrift(Table("t", conn_id=database.conn_id, contract={"name": "varchar(9)"})))
    assert {issue.kind for issue in report.issues} == {"extra_field"}


def test_renames_keep_values_drops_wait_and_a_backfill_undoes_nothing(database):
    register({"id": "int", "last_update": "string", "fax": "int not null", "qty": "bigint"})
    fit(database, "c")
    database.execute("INSERT INTO t VALUES (1, 'noon', 5, 6)")
    register({"id": "int", "LastUpdate": "string", "qty": "int"})
    first = fit(database, "c")
    assert sorted(first.unconfirmed) == ["fax", "qty"]
    database.execute("INSERT INTO t (id) VALUES (2)")
    assert fit(database, "c@1", confirm=["fax", "qty"]).applied == []
    assert fit(database, "c", confirm=["FAX", "qty"]).pending == []
    backfill = fit(database, "c@1", confirm=["fax", "qty"])
    assert (backfill.applied, backfill.columns["last_update"]) == ([], "LastUpdate")
    assert list(columns(database)) == ["id", "LastUpdate", "qty"]
    assert database.execute("SELECT * FROM t ORDER BY id") == [(1, "noon", 6), (2, None, None)]


def test_a_name_that_passed_to_a_new_field_gets_a_new_column(database):
    register({"id": "int", "last_update": "string"})
    fit(database, "c")
    database.execute("INSERT INTO t VALUES (1, 'noon')")
    register(
        {"id": "int", "LastUpdate": "string"}, {"id": "int", "LastUpdate": "string", "last_update": "int"}
    )
    fit(database, "c")
    assert database.execute("SELECT * FROM t") == [(1, "noon", None)]
    assert fit(database, "c@1").columns == {"id": "id", "last_update": "LastUpdate"}
    (before,) = registry.tables("c")
    assert (fit(database, "c").pending, registry.tables("c")) == ([], [before])


@pytest.mark.parametrize(
    ("old", "new", "kept", "lost"),
    [
        ("double", "int", "3", "2.5"),
        ("bigint", "double", "3", "9007199254740993"),
        ("bigint", "smallint", "3", "70000"),
        ("decimal(9,3)", "decimal(9,1)", "1.5", "1.25"),
        ("timestamp", "date", "'2024-01-05 00:00:00'", "'2024-01-05 00:00:00.5'"),
        ("string", "varchar(3)", "'abc'", "'abc '"),
        ("string", "int", "'7'", "'007'"),
    ],
)
def test_even_a_confirmed_retype_changes_no_value(database, old, new, kept, lost):
    register({"id": "int", "x": old})
    fit(database, "c")
    database.execute(f"INSERT INTO t VALUES (1, {kept}), (2, {lost}), (3, NULL)")
    before = database.execute("SELECT * FROM t ORDER BY id")
    register({"id": "int", "x": new, "more": "int"})
    with pytest.raises(ConfigError, match="left as it is"):
        fit(database, "c", confirm=["x"])
    assert database.execute("SELECT * FROM t ORDER BY id") == before
    database.execute("DELETE FROM t WHERE id = 2")
    assert fit(database, "c", confirm=["x"]).pending == []
    assert database.execute(f"SELECT id FROM t WHERE x = {kept}") == [(1,)]


def test_loads_that_evolve_at_once_all_succeed(database):
    for fields in ({"id": "smallint"}, {"id": "bigint", "more": "int"}):
        with ThreadPoolExecutor(4) as pool:
            fits = list(pool.map(lambda one: fit(database, one), [Contract("t", fields)] * 4))
        assert sum(bool(one.applied) for one in fits) == 1


def test_mariadb_keeps_all_else_of_a_column(mariadb):
    mariadb.execute(
        "CREATE TABLE t (id smallint unsigned AUTO_INCREMENT PRIMARY KEY COMMENT 'it''s, NOT NULL', "
        "old_name varchar(3) COLLATE utf8mb4_bin NOT NULL DEFAULT 'a\\n😀' COMMENT 'why' "
        "CHECK (old_name <> 'no'))"
    )
    mariadb.execute("INSERT INTO t () VALUES ()")
    register({"id": "smallint", "old_name": "varchar(3) not null"}, {"id": "bigint", "OldName": "varchar(9)"})
    assert len(fit(mariadb, "c").applied) == 1
    mariadb.execute("INSERT INTO t (id) VALUES (5000000000)", "INSERT INTO t (OldName) VALUES (NULL)")
    assert mariadb.execute("SELECT * FROM t WHERE id > 1") == [(5000000000, "a\n😀"), (5000000001, None)]
    described = [(row[2], row[8]) for row in mariadb.execute("SHOW FULL COLUMNS FROM t")]
    assert described == [(None, "it's, NOT NULL"), ("utf8mb4_bin", "why")]
    with pytest.raises(sa.exc.DBAPIError):
        mariadb.execute("INSERT INTO t (OldName) VALUES ('no')")


def test_sqlite_rebuilds_a_table_with_all_that_hangs_on_it(sqlite):
    sqlite.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, -- a comment, (\n"
        "[a, b] VARCHAR (3) NOT NULL ON CONFLICT FAIL DEFAULT 'x,)' CHECK ([a, b] IS NOT 'no'), "
        "twice AS (id * 2))",
        "CREATE TABLE child (id REFERENCES t ON DELETE CASCADE)",
        "CREATE UNIQUE INDEX once ON t ([a, b])",
        "CREATE VIEW v AS SELECT id, twice FROM t",
        "CREATE TRIGGER copy AFTER INSERT ON t BEGIN INSERT INTO child VALUES (new.id); END",
        "INSERT INTO t VALUES (1, 'a'), (9, 'b')",
        "DELETE FROM t WHERE id = 9",
    )
    fit(sqlite, Contract("t", {"a, b": "varchar(9)"}))
    sqlite.execute("INSERT INTO t VALUES (NULL, NULL)")
    assert sqlite.execute("SELECT * FROM v ORDER BY id") == [(1, 2), (10, 20)]
    assert sqlite.execute("SELECT * FROM child") == [(1,), (9,), (10,)]
    assert sqlite.execute("SELECT \"table\" FROM pragma_foreign_key_list('child')") == [("t",)]
    for value in ("a", "no"):
        with pytest.raises(sa.exc.IntegrityError):
            sqlite.execute(f"INSERT INTO t VALUES (NULL, '{value}')")


def test_a_refusal_names_its_cause_and_an_outage_is_no_refusal(postgres, monkeypatch):
    postgres.execute("CREATE TABLE t (id int)", "CREATE VIEW v AS SELECT id FROM t")
    with pytest.raises(ConfigError, match="used by a view"):
        fit(postgres, {"id": "bigint", "more": "int"})
    with pytest.raises(ConfigError, match="did not make it fit"):
        fit(postgres, {"n" * 70: "int"})
    assert list(columns(postgres)) == ["id"]
    monkeypatch.setenv(f"AIRFLOW_CONN_{postgres.conn_id.upper()}", postgres.connection_json(schema="gone"))
    with pytest.raises(UnreachableError):
        fit(postgres, {"id": "int"})


def test_a_first_batch_makes_the_table_of_a_baseline(sqlite, tmp_path):
    (path := tmp_path / "a.csv").write_text("id,name\n1,a\n")
    fit(sqlite, Baseline(), path=path)
    assert list(columns(sqlite)) == ["id", "name"]


def test_the_propagation_operator_evolves_the_tables_of_derived_contracts(database):
    def run(**options):
        SchemaPropagationOperator(task_id="t", contract="c", **options).execute(
            {"ti": (ti := TaskInstance())}
        )
        return ti.xcom["tables"]

    register({"id": "int", "fax": "string"})
    registry.derive("copy", "c", by="ann", table="t")
    assert run() == []
    with pytest.raises(AirflowFailException, match="table_conn_id"):
        run(evolve=True)
    registry.configure("copy", by="ann", table="t", table_conn_id=database.conn_id)
    database.execute("SELECT 1")
    assert run()[0]["pending"] == run(evolve=True)[0]["applied"] != []
    register({"id": "int", "day": "date"})
    with pytest.raises(AirflowFailException, match="out of step"):
        run(evolve=True, confirm=["fax"])
    assert list(columns(database)) == ["id", "fax"]
    registry.propagate("c", by="ann", accept=True)
    assert run(evolve=True, confirm={"other": ["fax"]})[0]["unconfirmed"] == ["fax"]
    run(evolve=True, confirm={"copy": ["fax"]})
    assert list(columns(database)) == ["id", "day"]
    assert [(one.statements, one.waiting) for one in registry.tables("copy")] == [([], [])]


def test_a_rename_accepted_for_a_file_is_not_undone_by_its_old_text(sqlite, tmp_path):
    (file := tmp_path / "c.odcs.yaml").write_text(old := Contract("c", {"id": "int", "qty": "int"}).to_odcs())
    (path := tmp_path / "a.csv").write_text("id,quantity\n1,2\n")
    fit(sqlite, file)
    sqlite.execute("INSERT INTO t VALUES (1, 2)")
    run_checks(SchemaDrift(Files(path, contract=file)), persist=True)
    for text in (registry.accept(1, by="ann", base_version=1).edited, old, old):
        file.write_text(text)
        assert fit(sqlite, file).pending == []
        run_checks(SchemaDrift(Files(path, contract=file)), persist=True)
        assert (list(columns(sqlite)), sqlite.execute("SELECT * FROM t")) == (["id", "quantity"], [(1, 2)])


def test_a_column_accepted_for_a_backfill_is_added_beside_newer_changes(sqlite, tmp_path):
    for day, name in (("2024-01-01", "last_update"), ("2024-06-01", "LastUpdate")):
        registry.register(
            Contract("c", {"id": "int", name: "string"}, closed=True), by="ann", effective_from=day
        )
        fit(sqlite, "c")
    (path := tmp_path / "a.csv").write_text("id,last_update,more\n1,noon,2\n")
    run_checks(SchemaDrift(Files(path, contract="c@2024-03-01")), persist=True, logical_date="2024-03-01")
    registry.accept(1, by="ann", base_version=2)
    assert fit(sqlite, "c@2024-03-01").columns == {"id": "id", "last_update": "LastUpdate", "more": "more"}
    assert fit(sqlite, "c").applied == []


def test_a_column_under_an_alias_is_renamed_and_dates_survive_as_text(database):
    fit(database, {"Lat": "double", "day": "date", "n": "bigint"})
    database.execute("INSERT INTO t VALUES (1.5, '2024-01-05', 9007199254740993)")
    fit(database, {"latitude": {"type": "double", "aliases": ["Lat"]}, "day": "string", "n": "decimal(5,2)"})
    assert database.execute("SELECT latitude, day, n FROM t") == [(1.5, "2024-01-05", 9007199254740993)]


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_a_change_that_waits_for_one_reader_lets_another_pass(request, server):
    database = request.getfixturevalue(server)
    database.execute("CREATE TABLE t (id int)")
    with ThreadPoolExecutor(2) as pool, database.engine.connect() as reader:
        for statement in ("BEGIN", "SELECT * FROM t"):
            reader.exec_driver_sql(statement)
        change = pool.submit(fit, database, {"id": "int", "more": "int"})
        assert not wait([change], 0.5).done
        assert pool.submit(database.execute, "SELECT * FROM t").result(20) == []
        reader.exec_driver_sql("COMMIT")
        assert change.result(20).applied


def test_a_change_that_the_run_itself_accepts_ends_in_loaded_rows(database, tmp_path):
    registry.register(Contract("c", {"at": "timestamptz", "tags": "list<int>"}), by="ann", auto_accept="safe")
    (path := tmp_path / "a.jsonl").write_text('{"at": "2024-01-05T03:00:00+02:00", "tags": [1], "more": 5}\n')
    run_load(Files(path, contract="c"), Table("t", conn_id=database.conn_id), evolve=True, persist=True)
    assert database.execute("SELECT more FROM t WHERE at < '2024-01-05 02:00:00'") == [(5,)]
