"""Derived contracts."""

import duckdb
import pytest
import sqlalchemy as sa
from airflow.sdk.exceptions import AirflowFailException

from airflow_provider_drift import ConfigError, Contract, SchemaPropagationOperator, registry
from airflow_provider_drift.contracts.ddl import alter_table
from tests.support.tasks import TaskInstance

pytestmark = pytest.mark.usefixtures("local_store")
ORDERS = {"id": "bigint not null", "site": "varchar(9) sensitive", "qty": "int"}


def change(fields):
    registry.register(Contract("orders", fields), by="test")


def statuses(impact):
    return {step.name: step.status for step in impact.steps}


@pytest.fixture(autouse=True)
def orders(local_store):
    change(ORDERS)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT * FROM orders USING SAMPLE 10%", ORDERS),
        ("WITH big AS (FROM orders WHERE qty > 1) SELECT id AS nr FROM big", {"nr": "bigint not null"}),
        (
            "SELECT site, count(*) n, avg(qty) mean FROM orders GROUP BY 1",
            {"site": ORDERS["site"], "n": "bigint", "mean": "double"},
        ),
        ("SELECT id FROM orders GROUP BY ROLLUP (id)", {"id": "bigint"}),
        ("SELECT rank() OVER (ORDER BY qty) AS place FROM orders", {"place": "bigint"}),
        (
            'SELECT o.id, s."Key" FROM orders o LEFT JOIN "raw.sites" s ON o.qty = s.n',
            {"id": "bigint", "Key": "uuid"},
        ),
        ("SELECT qty FROM orders UNION ALL SELECT id FROM orders", {"qty": "bigint"}),
        ("SELECT unnest(string_split(site, ',')) AS part FROM orders", {"part": "string sensitive"}),
        ("SELECT geo.lat, geo FROM raw.sites", {"lat": "double", "geo": "struct<lat: double>"}),
        ("SELECT (SELECT id FROM orders LIMIT 1) AS first FROM raw.sites", {"first": "bigint"}),
    ],
)
def test_sql_is_computed_without_data(sql, expected):
    registry.register({"Key": "uuid not null", "n": "int", "geo.lat": "double"}, name="raw.sites", by="test")
    registry.derive("out", sql=sql, by="test")
    assert registry.resolve("out") == Contract("out", expected)
    assert registry.impact().in_step


@pytest.mark.parametrize(
    "sql",
    [
        "DROP TABLE orders",
        "SELECT 1 FROM orders; SELECT 2",
        "SELECT nothing FROM orders",
        "SELECT id, id FROM orders",
        "SELECT FROM WHERE (",
        f"SELECT * FROM orders, read_text('{__file__}')",
    ],
)
def test_sql_that_gives_no_schema_is_refused(sql):
    with pytest.raises(ConfigError):
        registry.derive("out", sql=sql, by="test")


def test_cycles_are_refused():
    registry.derive("a", "orders", by="test")
    registry.derive("b", "a", by="test")
    for source in ("b", "orders"):
        with pytest.raises(ConfigError, match="derived from itself"):
            registry.derive("orders", source, by="test")


def test_impact_shows_what_would_change_or_break():
    for name in ("subset", "model"):
        registry.register({"id": "bigint", "qty": "bigint"}, name=name, by="test")
    registry.derive("copy", "orders", by="test", used_by="archive")
    registry.derive("subset", "copy", kind="by_name", by="test", used_by="export")
    registry.derive("model", "orders", kind="code", owner="science", by="test")
    registry.derive("below", "model", by="test")
    registry.derive("ids", sql="SELECT id FROM orders", by="test", used_by="calm")
    registry.derive("sites", sql="SELECT site FROM orders", by="test")
    impact = registry.impact("orders", contract={"id": "bigint not null", "QTY": "int"})
    assert statuses(impact) == {
        "orders": "changes",
        "copy": "changes",
        "subset": "broken",
        "model": "needs_owner",
        "below": "unknown",
        "ids": "unchanged",
        "sites": "broken",
    }
    assert (impact.dag_ids, len(impact.edges)) == (["archive", "export"], 6)
    assert next(step.columns for step in impact.steps if step.name == "subset") == ["qty"]
    assert (registry.proposals(), registry.impact().in_step) == ([], True)

    change(ORDERS | {"day": "date"})
    assert statuses(registry.propagate(by="test", accept=True))["model"] == "needs_owner"
    registry.register(registry.resolve("model"), by="science")
    assert registry.impact().in_step
    assert registry.show("subset").version == 1


def test_step_by_step():
    registry.derive("a", "orders", by="test")
    registry.derive("b", "a", by="test")
    change(ORDERS | {"day": "date"})
    for _ in range(2):
        registry.propagate("orders", by="test")
    a, b = registry.proposals(state=None)
    with pytest.raises(registry.StaleError, match="first"):
        registry.accept(b.id, by="test", base_version=1)
    registry.ignore(a.id, by="test", base_version=1)
    assert statuses(registry.propagate("orders", by="test")) == {
        "orders": "unchanged",
        "a": "ignored",
        "b": "unchanged",
    }
    assert registry.proposals() == []
    registry.accept(a.id, by="test", base_version=1)
    registry.propagate("orders", by="test")
    registry.accept_all({b.id: 1}, by="test")
    assert registry.resolve("b") == Contract("b", ORDERS | {"day": "date"})


def test_the_operator_fails_until_all_is_in_step():
    ti = TaskInstance()
    operator = SchemaPropagationOperator(task_id="t", contract="orders")
    with pytest.raises(AirflowFailException, match="nothing was verified"):
        operator.execute({"ti": ti})
    registry.derive("a", "orders", by="test")
    change(ORDERS | {"day": "date"})
    with pytest.raises(AirflowFailException, match="add:day"):
        operator.execute({"ti": ti})
    registry.accept(ti.xcom["impact"]["steps"][1]["proposal_id"], by="test", base_version=1)
    operator.execute({"ti": ti})
    assert ti.xcom["impact"]["in_step"]


@pytest.mark.parametrize(("server", "dialect"), [("postgres", "postgres"), ("mariadb", "mysql")])
def test_the_real_database_is_asked_on_request(request, monkeypatch, server, dialect):
    database = request.getfixturevalue(server)
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", database.connection_json())
    database.execute("CREATE TABLE orders (id bigint, site varchar(20), qty decimal(8,2), day date)")
    sql = "SELECT * FROM orders WHERE site LIKE 'a%'"
    registry.derive("out", sql=sql, sql_dialect=dialect, database_conn_id="warehouse", by="test")
    assert registry.impact().in_step
    registry.propagate(by="test", ask_database=True, accept=True)
    expected = ORDERS | {"site": "varchar(20) sensitive", "qty": "decimal(8,2)", "day": "date"}
    assert registry.resolve("out") == Contract("out", expected)


ODD = 'a"b`c; DROP TABLE t --'
OLD = Contract("t", {"id": "int not null", "qty": "int", "gone": "int"})
NEW = Contract("t", {"id": "bigint", "quantity": "int not null", ODD: "decimal(8,2)", "select": "list<int>"})


@pytest.mark.parametrize(("server", "dialect"), [("postgres", "postgres"), ("mariadb", "mysql")])
def test_alter_table_runs_on_the_real_database(request, server, dialect):
    database = request.getfixturevalue(server)
    database.execute(
        "CREATE TABLE t (id int not null, qty int, gone int)", *alter_table("t", dialect, OLD, NEW)
    )
    columns = sa.inspect(database.engine).get_columns("t")
    with database.engine.connect() as connection:
        assert list(connection.exec_driver_sql("SELECT * FROM t").keys()) == ["id", "quantity", ODD, "select"]
    assert all(column["nullable"] for column in columns)
    assert isinstance(columns[0]["type"], sa.BigInteger)


def test_alter_table_runs_on_duckdb():
    with duckdb.connect() as connection:
        connection.execute('CREATE TABLE "my table" (id int not null, qty int, gone int)')
        connection.execute("".join(alter_table('"my table"', "duckdb", OLD, NEW)))
        assert connection.table('"my table"').types == ["BIGINT", "INTEGER", "DECIMAL(8,2)", "INTEGER[]"]


@pytest.mark.parametrize("table", ["t; DROP TABLE u", "t u", "f(1)", ""])
def test_a_table_is_a_name(table):
    with pytest.raises(ConfigError):
        registry.configure("orders", table=table, by="test")
