import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pytest

from airflow_provider_drift import (
    Baseline,
    Column,
    ConfigError,
    Contract,
    CrossSourceConsistency,
    DatatypeValidation,
    Delta,
    Files,
    Iceberg,
    Query,
    Spark,
    Split,
    Stored,
    Table,
    Topic,
)
from airflow_provider_drift.gate.serialize import Deserializer, Serializer

CONTRACT = Contract("c", {"id": "int not null unique", "site.city": "varchar(4)"}, primary_key="id")
VALUES = [date(2024, 1, 5), Decimal("1.50"), float("inf"), UUID(int=7), b"\0", None, True, {"tuple": [1]}]


@pytest.mark.parametrize(
    "declared",
    [
        Files(["a.csv", "s3://lake@in/*.csv"], contract=CONTRACT, header=False, null_values="NA", sheet=2),
        Files("rendered.csv", name="{{ ds }}.csv", contract=Stored("c", as_of=date(2024, 1, 5))),
        Table("orders", conn_id="pg", where="customer_key = :customer_key", parameters={"customer_key": 1}),
        Query("SELECT 1", conn_id="pg", parameters=VALUES, contract=Baseline()),
        Topic("events", conn_id="k", since=datetime(2024, 1, 5, tzinfo=UTC), contract="events@2"),
        Delta("lake/orders", version=3, contract=Table("dw.orders", conn_id="pg")),
        Iceberg("sales.orders", conn_id="catalog", snapshot_id=2**62 + 1),
        Spark(conn_id="spark"),
        DatatypeValidation(
            "a.csv",
            inherit=CONTRACT,
            columns={"token": Column("int", transform="id + 1")},
            conversions={("double", "int"): "parse"},
            split=Split("good.csv", "bad.csv", max_rejected_share=0.1),
            severity="low",
        ),
        CrossSourceConsistency(
            "a.csv", "b.csv", on={"token": "id", "day": "day"}, columns="at", tolerance=timedelta(seconds=1.5)
        ),
    ],
    ids=lambda declared: type(declared).__name__,
)
def test_a_declaration_comes_back_equal_from_json(declared):
    text = json.dumps(Serializer().plain(declared), allow_nan=False)
    assert Deserializer().value(json.loads(text)) == declared


@pytest.mark.parametrize(
    "declared",
    [
        Files("sftp://me:hunter2@host/a.csv"),
        Files("https://host/a.csv?sig=hunter2"),
        Files("https://host/a.csv?api_key=hunter2"),
        Query("SELECT :password", conn_id="pg", parameters={"password": "hunter2"}),
        Query("SELECT :SSN", conn_id="pg", parameters={"SSN": "hunter2"}),
    ],
)
def test_a_secret_is_refused_and_not_quoted(declared):
    with pytest.raises(ConfigError, match="never stored") as refusal:
        Serializer(["ssn"]).plain(declared)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "declaration", [["RunRef", {}], ["model.run:RunRef", {}], ["Gone", {}], ["Files", {"new": 1}]]
)
def test_only_known_declarations_are_built(declaration):
    with pytest.raises(ConfigError, match="does not know"):
        Deserializer().value({"declaration": declaration})


def test_no_module_path_is_written_and_those_of_the_first_release_are_read():
    table = Table("orders", conn_id="pg")
    tag, stated = Serializer().plain(table)["declaration"]
    assert tag == "Table"
    assert Deserializer().value({"declaration": ["model.tables:Table", stated]}) == table
