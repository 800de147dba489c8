"""``Contract.infer`` drafts a contract that its own data passes."""

import pyarrow as pa
import pytest

from airflow_provider_drift import Contract, Files, Query, Table, run_checks
from airflow_provider_drift.cli.main import main
from tests.support.gates import found, write


def required(contract):
    return [field.name for field in contract.fields if field.required]


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mariadb"])
def test_a_table_states_which_columns_may_be_null(request, kind):
    database = request.getfixturevalue(kind)
    database.execute("CREATE TABLE t (id bigint not null, note varchar(9))")
    table, query = Table("t", conn_id=database.conn_id), Query("SELECT note FROM t", conn_id=database.conn_id)
    assert (required(Contract.infer(table)), required(Contract.infer(query))) == (["id"], [])
    database.execute("INSERT INTO t VALUES (1, 'x')")
    assert (required(draft := Contract.infer(table)), required(Contract.infer(query))) == (["id"], ["note"])
    assert run_checks(sources=Table("t", conn_id=database.conn_id, contract=draft)).issues == []


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", "id,n\n"), ("a.parquet", {"id": pa.array([], pa.int64())})]
)
def test_no_rows_are_no_evidence(tmp_path, name, content):
    assert required(Contract.infer(write(tmp_path / name, content))) == []


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        (["2024-01-05", "31/01/2024|15/01/2024"], {}, "date"),
        (["01/31/2024", "31.01.2024", "5 Jan 2024", ""], {}, "date"),
        (["2024-01-05 10:00", "01/31/2024 10:30"], {}, "timestamp"),
        (["2024-01-05", "01/02/2024"], {}, "string"),
        (["01/02/2024"], {"date_format": "%d/%m/%Y"}, "date"),
        (["31/01/2024|soon"], {}, "string"),
        (["2024-02-30"], {}, "string"),
        (["1.2.3|10.4.1"], {}, "string"),
    ],
)
def test_dates_in_each_files_own_spelling(tmp_path, files, options, expected):
    for number, days in enumerate(files):
        write(tmp_path / f"{number}.csv", "id,day\n" + "".join(f"1,{day}\n" for day in days.split("|")))
    draft = Contract.infer(Files(tmp_path, **options))
    assert str(draft.fields[1].type) == expected
    assert not run_checks(sources=Files(tmp_path, contract=draft, **options)).blocked


def test_a_ragged_file_gives_a_draft_and_a_warning(tmp_path, capsys):
    write(tmp_path / "1.csv", "id,n\n1,2\n")
    write(tmp_path / "2.csv", "id,n\n2,3\n4,5,6\n")
    with pytest.warns(UserWarning, match="2.csv"):
        draft = Contract.infer(tmp_path, name="t")
    assert draft == Contract("t", {"id": "bigint not null", "n": "bigint not null"})
    assert found(run_checks(sources=Files(tmp_path, contract=draft))) == [("unreadable", None, 1)]
    assert main(["infer", str(tmp_path), "--name", "t"]) == 0
    printed = capsys.readouterr()
    assert (printed.out, "2.csv" in printed.err) == (draft.to_odcs(), True)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.csv": "x\n0.30000000000000004\n1.500000000000000000000\n"}, "double"),
        ({"a.csv": "x\n123456789012345.6789\n-2\n"}, "decimal(38,18)"),
        ({"a.csv": "x\n0.33333333333333333333\n", "b.jsonl": '{"x": 1.5}'}, "decimal(38,20)"),
        ({"a.jsonl": '{"x": 123456789012345.6789}'}, "decimal(38,18)"),
        ({"a.csv": "x\n123456789012345.6789\n1e-30\n"}, "string"),
        ({"a.csv": "x;y\n1.000;2,5\n"}, "string"),
    ],
)
def test_a_draft_drops_no_digit(tmp_path, files, expected):
    paths = [write(tmp_path / name, text) for name, text in files.items()]
    draft = Contract.infer(paths)
    assert str(draft.fields[0].type) == expected
    assert not run_checks(sources=Files(paths, contract=draft)).blocked


@pytest.mark.parametrize(
    ("name", "column", "values", "is_key", "is_hinted"),
    [
        ("orders", "order_id", range(0, 1000, 97), True, False),
        ("orders", "order_id", [*range(60), 7], False, False),
        ("orders", "order_id", range(3), False, False),
        ("export", "TicketId", range(500, 560), True, False),
        ("orders", "customer_id", range(0, 6000, 97), False, True),
        ("orders", "quantity", range(60), False, False),
    ],
)
def test_a_key_needs_more_than_distinct_values(tmp_path, name, column, values, is_key, is_hinted):
    draft = Contract.infer(write(tmp_path / f"{name}.csv", "\n".join(map(str, [column, *values]))))
    assert (bool(draft.primary_key), bool(draft.fields[0].description)) == (is_key, is_hinted)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("12.50 7.25 -0.99", "decimal(18,2)"),
        ("12.5 7.25 0.99", "double"),
        ("12.51 7.25 0.99", "double"),
        ("12.0 7.5 1.0", "double"),
        ("30.9756 36.0000 43.0000", "double"),
        ("12.50 7.25 0.99 3", "double"),
    ],
)
def test_a_decimal_needs_a_writer_that_pads_its_places(tmp_path, values, expected):
    csv = write(tmp_path / "a.csv", "\n".join(["x", *values.split()]))
    jsonl = write(tmp_path / "a.jsonl", "\n".join(f'{{"x": {value}}}' for value in values.split()))
    assert [str(Contract.infer(path).fields[0].type) for path in (csv, jsonl)] == [expected] * 2


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mariadb"])
def test_the_command_takes_a_table_with_its_keys(request, kind, capsys):
    database = request.getfixturevalue(kind)
    database.execute(
        "CREATE TABLE t (a int not null, b int not null, c int unique, d decimal(8,2), PRIMARY KEY (a, b))"
    )
    assert main(["infer", "--table", "t", "--conn-id", database.conn_id]) == 0
    draft = Contract.from_odcs(capsys.readouterr().out)
    assert (draft.primary_key, draft.unique, str(draft.fields[3].type)) == (
        ("a", "b"),
        (("c",),),
        "decimal(8,2)",
    )


def test_a_frame_gives_a_draft():
    draft = Contract.infer(pa.table({"id": range(20), "note": ["x", None] * 10}), name="t")
    assert draft == Contract("t", {"id": "bigint not null", "note": "string"}, primary_key=["id"])
