"""``BatchHealth`` on real files and stores: what it learns, what it blocks, and what people can decide."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from airflow_provider_drift import (
    BatchHealth,
    Contract,
    DatatypeValidation,
    Files,
    Split,
    Table,
    recheck,
    run_checks,
    run_load,
    store,
)
from airflow_provider_drift.cli.main import main
from tests.servers.store.conftest import default_store, migrated  # noqa: F401
from tests.support.workplace import empty_store, workplace  # noqa: F401

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
in_workplace = pytest.mark.usefixtures("workplace")


def lines(day, rows, email="a@example.org"):
    date = (MONDAY + timedelta(days=day)).date()
    return ["id,ordered,email\n", *(f"{day * 1000 + row},{date},{email}\n" for row in range(rows))]


def deliver(day, content, *others, path=None, contract=None, sensitive=None, **options):
    path = Path(path or f"{day}.csv")
    if content is not None:
        path.write_text("".join(lines(day, content) if isinstance(content, int) else content))
    source = Files(path, name="orders", contract=contract, sensitive=sensitive)
    checks = [BatchHealth(source, **options), *(check(source) for check in others)]
    return run_checks(checks, persist=True, logical_date=MONDAY + timedelta(days=day))


def learn(days):
    for day in days:
        assert not deliver(day, (30 if day % 7 > 4 else 100) + day % 3).blocked


def kinds(report):
    return [(issue.kind, issue.field) if issue.field else issue.kind for issue in report.issues]


def waive_all():
    for issue in store.fetch_issues(state="open"):
        store.waive(issue.id, by="ada", reason="A holiday.", until=timedelta(days=30))


@in_workplace
def test_it_learns_each_weekday_and_blocks_what_is_far_off(capsys):
    assert "Too little history" in str(deliver(0, 100))
    learn(range(1, 22))
    halved = deliver(22, 50)
    assert halved.issues[0].message.startswith("orders: 50 rows; the last 3 Tuesdays had 100 to 102")
    assert kinds(deliver(22, 200)) == ["volume"]
    assert kinds(deliver(22, lines(22, 100, email=""))) == [("null_share", "email")]
    assert kinds(deliver(22, [line.rpartition(",")[0] + "\n" for line in lines(22, 100)])) == [
        ("null_share", "email")
    ]
    assert kinds(deliver(22, 0)) == ["empty_source"]
    # One fault gives one finding.
    required = Contract("orders", {"id": "int", "ordered": "date", "email": "string not null"})
    emptied = deliver(22, lines(22, 100, email=""), DatatypeValidation, contract=required)
    assert kinds(emptied) == [("null_value", "email")]
    assert kinds(deliver(22, lines(20, 32))) == ["repeated_batch"]
    assert not deliver(22, 50, min_rows=40).blocked
    assert not deliver(22, 100).blocked
    assert [issue.kind for issue in store.fetch_issues() if issue.check == "batch_health"] == []
    assert kinds(deliver(26, 100)) == ["volume"]

    assert main(["health", "show", "orders", "--min-rows", "50"]) == 0
    assert "would have blocked 6 of 24 past batches, of which 6 passed" in capsys.readouterr().out


def test_a_waiver_is_for_one_day_and_a_new_normal_for_good(default_store, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    learn(range(0, 35, 7))
    assert deliver(35, 40).blocked
    assert recheck(by="ada").remaining
    waive_all()
    assert deliver(35, 20).blocked
    assert not deliver(35, 40).blocked
    for day in (42, 49, 56):
        assert kinds(deliver(day, 40)) == ["volume"]

    report_id = store.source_batches("orders").batches[-3].report_id
    store.declare_normal("orders", report_id, by="ada")
    assert len(recheck(by="ada").resolved) == 3
    assert not deliver(42, 40).blocked
    assert kinds(deliver(49, 100)) == ["volume"]
    # A backfill is judged by what came before it.
    assert not deliver(28, 100).blocked
    store.withdraw_normal("orders", report_id)
    assert deliver(49, 40).blocked


@in_workplace
def test_a_repeat_is_the_same_rows_on_another_date():
    head, *rows = lines(0, 50)
    # A gate without the check keeps a profile too.
    Path("first.csv").write_text("".join([head, *rows]))
    source = Files("first.csv", name="orders", contract={"id": "int", "ordered": "date", "email": "string"})
    profile = run_checks(sources=source, persist=True, logical_date=MONDAY).manifest["orders"]["profile"]
    assert (profile["rows"], profile["times"]) == (50, {"ordered": ["2026-03-02", "2026-03-02"]})
    assert not deliver(0, [head, *rows]).blocked

    Path("day=2").mkdir()
    Path("day=2/a.csv.gz").write_bytes(gzip.compress("".join([head, *rows[:9:-1]]).encode()))
    Path("day=2/b.csv").write_text("".join([head, *rows[:10]]))
    assert "the batch of 2026-03-02" in deliver(2, None, path="day=2").issues[0].message
    waive_all()
    assert not deliver(2, None, path="day=2").blocked
    assert deliver(3, None, path="day=2").blocked
    assert deliver(-400, [head, *rows]).blocked
    assert not deliver(0, [head, *rows]).blocked
    assert not deliver(4, [head, *rows], allow_repeat=True).blocked
    assert not deliver(5, [head, *rows[:-1], rows[-1].replace(".org", ".orh")]).blocked


@in_workplace
def test_nested_values_count_for_nulls_and_repeats():
    def records(day, tags=(1, 2), city="Oslo"):
        return [json.dumps({"id": day, "tags": tags, "site": {"city": city}}) + "\n"] * 250

    for day in range(5):
        assert not deliver(day, records(day), path="in.jsonl").blocked
    assert kinds(deliver(5, records(1), path="in.jsonl")) == ["repeated_batch"]
    assert kinds(deliver(5, records(5, city=None), path="in.jsonl")) == [("null_share", "site.city")]
    assert not deliver(5, records(1, tags=(2, 1)), path="in.jsonl").blocked


@in_workplace
def test_a_profile_tells_nothing_of_sensitive_values():
    def profile(day, secrets):
        content = ["id,born\n", *(f"{row},{1950 + secret}-01-01\n" for row, secret in enumerate(secrets))]
        report = deliver(day, content, sensitive="born", fresh={"born": timedelta(days=1)})
        assert "195" not in str([issue.to_dict() for issue in report.issues])
        return report.manifest["orders"]["profile"]

    # So few could be found by trying them all.
    assert profile(0, [1, 2]) == profile(1, [3, 4])
    many, others = profile(2, range(10, 40)), profile(3, range(11, 41))
    assert many["digest"] != others["digest"]
    assert many["times"] == {}


@in_workplace
def test_stated_limits_on_the_command_line(capsys):
    Path("in.csv").write_text("".join(lines(0, 10)))

    def check(*options, date="2026-03-03T06:00"):
        return main(["check", "in.csv", "--logical-date", date, *options])

    assert check("--min-rows", "10", "--max-rows", "10", "--fresh", "ordered=1d") == 0
    assert check("--min-rows", "11") == check("--max-rows", "9") == 1
    assert check("--fresh", "ordered=1d", date="2026-03-04") == 1
    assert check("--health") == check("--fresh", "ordered") == 2
    assert check("--health", "--persist") == 0
    assert check("--health", "--persist", date="2026-03-04") == 1
    assert "repeated_batch" in capsys.readouterr().out


@in_workplace
def test_a_load_reports_a_repeat_once(sqlite):
    sqlite.execute("CREATE TABLE orders (id int, ordered date, email text)")

    def load(day, **options):
        Path(f"{day}.csv").write_text("".join(lines(0, 10)))
        source, date = Files(f"{day}.csv", name="orders"), MONDAY + timedelta(days=day)
        options |= {"checks": [BatchHealth(source)], "persist": True, "logical_date": date}
        report = run_load(source, Table("orders", conn_id=sqlite.conn_id), **options)
        return kinds(report), report.loaded

    assert load(0) == ([], 10)
    assert load(1) == (["repeated_batch"], 0)
    waive_all()
    assert load(1) == (["repeated_batch"], 0)
    assert any("allow_repeat=True on the load" in one.message for one in store.fetch_issues(state="open"))
    assert load(1, allow_repeat=True) == ([], 10)


@in_workplace
def test_no_number_of_rechecks_resolves_what_the_table_refused(sqlite):
    sqlite.execute("CREATE TABLE orders (id int)")
    sqlite.execute("CREATE TRIGGER no BEFORE INSERT ON orders BEGIN SELECT RAISE(ABORT, 'no'); END")
    Path("in.csv").write_text("id,more\n1,2\n")
    source, target = Files("in.csv", contract={"id": "int"}), Table("orders", conn_id=sqlite.conn_id)
    assert kinds(run_load(source, target, persist=True)) == ["not_loaded", ("extra_field", "more")]
    assert [recheck(by="ada").resolved for _ in range(2)] == [[], []]
    sqlite.execute("DROP TRIGGER no")
    assert run_load(source, target, persist=True).loaded == 1
    assert [issue.kind for issue in store.fetch_issues(state="open")] == ["extra_field"]


@in_workplace
def test_a_change_in_a_sensitive_field_alone_blocks_only_where_the_rest_always_changed():
    def staff(day, first, ill):
        content = ["id,ill\n", *(f"{first + row},{row == ill}\n" for row in range(30))]
        return deliver(day, content, sensitive="ill")

    snapshots = [staff(day, 0, ill=day) for day in range(3)]
    assert not any(report.blocked for report in snapshots)
    assert kinds(snapshots[2]) == ["repeated_batch"]
    # These dates come first, so they have a history of their own.
    assert [staff(day, first, 0).blocked for day, first in ((-9, 100), (-8, 200), (-7, 200))] == [0, 0, 1]


def test_a_finding_that_only_warns_does_not_hide_that_nothing_is_fresh(tmp_path):
    def found(rows, **split):
        (path := tmp_path / "in.csv").write_text(f"id,ordered\n{rows}")
        source = Files(path, contract={"id": "int", "ordered": "date"})
        validation = DatatypeValidation(source, split=Split(**split) if split else None)
        return kinds(run_checks([BatchHealth(source, fresh={"ordered": timedelta(days=1)}), validation]))

    outputs = {"good": str(tmp_path / "good.csv"), "rejected": str(tmp_path / "bad.csv")}
    assert found("1,\n" * 20 + "2,soon\n", **outputs) == [("stale", "ordered"), ("invalid_value", "ordered")]
    assert found("1,soon\n") == [("invalid_value", "ordered")]
    assert found("one,2026-03-02\n", **outputs) == [("invalid_value", "id")]


@in_workplace
def test_a_waiver_of_unreadable_times_does_not_lift_fresh():
    options = {"contract": {"ordered": "date"}, "fresh": {"ordered": timedelta(days=1)}}
    assert kinds(deliver(0, ["ordered\n", "soon\n"], **options)) == [("invalid_value", "ordered")]
    waive_all()
    assert deliver(0, None, **options).blocked


def test_a_message_says_when_it_shows_a_shape(tmp_path):
    (path := tmp_path / "in.csv").write_text("quantity,email\n0,a@example.org\n")
    contract = {"quantity": "int > 0", "email": "string"}
    for sensitive, said in (("email", "is a value of the shape '9' in"), (None, "is '0' in")):
        (issue,) = run_checks(sources=Files(path, contract=contract, sensitive=sensitive)).issues
        assert said in issue.message
