import json
import re
import subprocess
import sys
import threading
import time
import zlib
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Annotated

import pydantic
import pytest

from airflow_provider_drift import (
    ConfigError,
    DatatypeValidation,
    ReferentialIntegrity,
    SchemaDrift,
    Spark,
    Split,
    Table,
    Topic,
    run_checks,
)
from airflow_provider_drift.engines.spark.engine import SparkEngine
from airflow_provider_drift.engines.spark.partitions import require_readable
from airflow_provider_drift.model.errors import CancelledError
from tests.support.airflow import airflow_command, airflow_env
from tests.support.gates import only, source
from tests.support.services import PASSWORD, free_port

DAG = """
from airflow.sdk import DAG
from pydantic import BaseModel, Field

from airflow_provider_drift import DatatypeValidationOperator, Files, Spark


class Order(BaseModel):
    qty: int = Field(ge=1)


with DAG("on_spark", params={{"cluster": "spark"}}):
    DatatypeValidationOperator(
        task_id="gate",
        source=Files("{path}", contract=Order),
        engine=Spark(conn_id="{{{{ params.cluster }}}}"),
        on_block="skip",
    )
"""


@pytest.fixture
def orders(tmp_path):
    return source(tmp_path / "orders.csv", "qty\n1\n0\n", {"qty": "int"})


@pytest.mark.parametrize(
    "arguments",
    [{}, {"conn_id": "a", "session": 1}, {"session": "sc://x"}, {"conn_id": "a", "bytes_per_task": 0}],
)
def test_a_bad_declaration_is_refused(arguments):
    with pytest.raises(ConfigError):
        Spark(**arguments)


def test_a_topic_and_a_connection_of_another_type_are_refused(orders, sqlite):
    with pytest.raises(ConfigError, match="Spark cannot read the Topic events"):
        require_readable(Topic("events", conn_id="kafka"))
    with pytest.raises(ConfigError, match="spark_connect"):
        run_checks(SchemaDrift(orders), engine=Spark(conn_id=sqlite.conn_id))


def test_a_server_that_is_down_is_an_outage_and_leaves_no_old_output(orders, tmp_path, monkeypatch):
    down = {"conn_type": "spark_connect", "host": "127.0.0.1", "port": free_port(), "password": PASSWORD}
    monkeypatch.setenv("AIRFLOW_CONN_SPARK_DOWN", json.dumps(down))
    (good := tmp_path / "good.csv").write_text("of an earlier try")
    split = Split(good=good, rejected=tmp_path / "rejected.csv")
    check = DatatypeValidation(orders, split=split, evidence=tmp_path / "evidence.csv")
    report = run_checks(check, engine=Spark(conn_id="spark_down"), severities={"connection": "low"})
    assert (report.blocked, only(report).kind, report.coverage[0]["status"]) == (
        True,
        "connection",
        "not_run",
    )
    assert "spark_down" in only(report).message
    assert "s3cret" not in json.dumps(report.to_dict())
    assert not good.exists()


def test_rows_lost_after_the_scan_are_an_outage(orders, spark_session, monkeypatch):
    hold = SparkEngine.hold
    client, lost = spark_session.client, type(spark_session)(f"sc://127.0.0.1:{free_port()}")
    lost.client.set_retry_policies([])

    def hold_without_a_server(engine, query):
        with monkeypatch.context() as during:
            during.setattr(spark_session, "_client", lost.client)
            return hold(engine, query)

    monkeypatch.setattr(SparkEngine, "hold", hold_without_a_server)
    report = run_checks(ReferentialIntegrity(orders, orders, on="qty"), engine=Spark(session=spark_session))
    lost.stop()
    assert (report.blocked, only(report).kind) == (True, "connection")
    assert spark_session.client is client


def test_a_cancelled_gate_ends_its_job_and_leaves_the_session_as_it_was(tmp_path, spark_session):
    mark, cancel = tmp_path / "pid", threading.Event()

    class Endless(pydantic.BaseModel):
        qty: int

        @pydantic.field_validator("qty")
        @classmethod
        def never_returns(cls, value):
            import os
            import time

            mark.with_suffix(".new").write_text(str(os.getpid()))
            mark.with_suffix(".new").rename(mark)
            time.sleep(600)

    def until(condition):
        deadline = time.monotonic() + 60
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.1)
        return condition()

    threading.Thread(target=lambda: (until(mark.exists), cancel.set())).start()
    check = DatatypeValidation(source(tmp_path / "a.csv", "qty\n1\n", Endless))
    with pytest.raises(CancelledError):
        run_checks(check, engine=Spark(session=spark_session), cancel=cancel)
    assert until(lambda: not Path("/proc", mark.read_text()).exists())
    assert spark_session.conf.get("spark.sql.session.timeZone") == "America/St_Johns"
    assert spark_session.conf.get("spark.sql.ansi.enabled") == "true"
    assert spark_session.sql("SHOW VIEWS").count() == 0


def test_a_module_that_the_executors_lack_is_named(tmp_path, spark_session, monkeypatch):
    (tmp_path / "house_rules.py").write_text("def check(value):\n    return value\n")
    monkeypatch.syspath_prepend(tmp_path)
    rule = pydantic.AfterValidator(import_module("house_rules").check)
    model = pydantic.create_model("Order", qty=(Annotated[int, rule], ...))
    check = DatatypeValidation(source(tmp_path / "a.csv", "qty\n1\n", model))
    with pytest.raises(ConfigError, match="No module named 'house_rules'"):
        run_checks(check, engine=Spark(session=spark_session))


def test_an_operator_runs_on_spark(orders, tmp_path, spark_server):
    (dags := tmp_path / "dags").mkdir()
    (dags / "on_spark.py").write_text(DAG.format(path=orders.path[0]))
    env = airflow_env(tmp_path / "home", dags) | {"AIRFLOW_CONN_SPARK": spark_server.connection_json()}
    airflow_command(env, "db", "migrate")
    printed = airflow_command(env, "dags", "test", "on_spark")
    assert "orders.csv row 2" in printed
    assert "(spark)" in printed


def test_the_engine_loads_in_a_script_that_has_no_file():
    script = "import airflow_provider_drift.engines.spark.engine; print('loaded')"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("loaded\n")


def test_no_request_that_spark_may_log_holds_a_password(postgres, spark_session, monkeypatch):
    postgres.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (-1)")
    requests, execute = [], spark_session.client._execute_and_fetch_as_iterator
    monkeypatch.setattr(
        spark_session.client,
        "_execute_and_fetch_as_iterator",
        lambda request, *more, **named: requests.append(request) or execute(request, *more, **named),
    )
    table = Table("t", conn_id=postgres.conn_id, contract={"n": "int >= 0"})
    assert only(run_checks(DatatypeValidation(table), engine=Spark(session=spark_session))).field == "n"
    sent = b"".join(request.SerializeToString() for request in requests)
    readable = [sent]
    for packed in re.finditer(b"x\x01", sent):
        with suppress(zlib.error):
            readable.append(zlib.decompressobj().decompress(sent[packed.start() :]))
    assert b"airflow_provider_drift" in sent
    assert not any(b"s3cret" in text for text in readable)
    assert not any("drift" in name for name in spark_session.conf.getAll)


def test_a_damaged_parquet_page_is_unreadable(tmp_path, spark_session):
    files = source(tmp_path / "a.parquet", {"id": range(50_000)}, {"id": "bigint not null"})
    with (tmp_path / "a.parquet").open("r+b") as stream:
        stream.seek(5000)
        stream.write(bytes(4000))
    assert (
        only(run_checks(DatatypeValidation(files), engine=Spark(session=spark_session))).kind == "unreadable"
    )
