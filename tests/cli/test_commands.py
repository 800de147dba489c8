import json
import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_provider_drift import Contract, Relationship, store
from airflow_provider_drift.cli.main import main

FILES = {
    "good.csv": "id,price\n1,2.50\n2,3.00\n",
    "bad.csv": "id,price\n1,n/a\n9,3.00\n",
    "wide.csv": "id,price,\x1b]0;title\x07\x9b2J\n1,2.50,x\n",
    "empty.csv": "id,price\n",
    "semicolons.txt": "1;2,50\n",
    "master.csv": "key,cost\n1,2.50\n2,3.01\n3,4\n",
}
AGAINST_MASTER = "--reference master.csv --on id=key"


@pytest.fixture(autouse=True)
def files(workplace):
    for name, text in FILES.items():
        Path(name).write_text(text)
    fields = {"id": "int not null", "price": "decimal(5,2)"}
    Contract("orders", fields).to_odcs("orders.yaml")
    Contract("linked", fields, relationships=[Relationship("id", "master", "key")]).to_odcs("linked.yaml")
    Contract("master", {"key": "int", "cost": "double"}).to_odcs("master.yaml")


@pytest.fixture
def cli(capsys):
    def run(line, code=0):
        try:
            returned = main(shlex.split(line))
        except SystemExit as stop:
            returned = stop.code
        out, err = capsys.readouterr()
        assert returned == code, out + err
        assert all(line.isprintable() for line in (out + err).split("\n"))
        return json.loads(out) if "--json" in line else out or err

    return run


@pytest.mark.parametrize(
    ("line", "code", "kinds"),
    [
        ("good.csv --contract orders.yaml", 0, []),
        ("bad.csv --contract orders.yaml", 1, ["invalid_value"]),
        ("bad.csv --contract orders.yaml --null-value n/a", 0, []),
        ("bad.csv --contract orders.yaml --schema-only", 1, ["type_changed"]),
        ("bad.csv --contract orders.yaml --severity low", 1, []),
        ("wide.csv --contract orders.yaml", 0, ["extra_field"]),
        ("wide.csv --contract orders.yaml --fail-on low", 1, ["extra_field"]),
        ("absent.csv --contract orders.yaml", 1, ["empty_source"]),
        ("empty.csv --contract orders.yaml", 1, ["empty_source"]),
        ("empty.csv --contract orders.yaml --allow-empty", 0, []),
        ("semicolons.txt --contract orders.yaml --no-header --delimiter ; --decimal-mark ,", 0, []),
        (f"good.csv {AGAINST_MASTER}", 0, []),
        (f"bad.csv {AGAINST_MASTER}", 1, ["orphan"]),
        (f"good.csv {AGAINST_MASTER} --complete", 1, ["unmatched"]),
        (f"good.csv --contract orders.yaml {AGAINST_MASTER} --compare price=cost", 1, ["conflict"]),
        (f"good.csv --contract orders.yaml {AGAINST_MASTER} --compare price=cost --tolerance 0.01", 0, []),
        ("bad.csv --contract linked.yaml --null-value n/a --related master.csv master.yaml", 1, ["orphan"]),
        (f"bad.csv --contract linked.yaml --null-value n/a {AGAINST_MASTER}", 1, ["orphan"]),
    ],
)
def test_check_exits_with_its_verdict(cli, line, code, kinds):
    assert [issue["kind"] for issue in cli(f"check {line} --json", code)["issues"]] == kinds
    assert store.fetch_issues().total == 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "required"),
        ("chek\x1b[2J", "invalid choice"),
        ("check good.csv", "--contract"),
        ("check good.csv --contract \x1b[2J.yaml", "no such file"),
        ("check good.csv --contract unknown", "unknown"),
        ("check good.csv --contract linked.yaml", "--related"),
        ("check good.csv --contract orders.yaml --related master.csv master.yaml", "no relationship"),
        ("check good.csv --contract orders.yaml --on id", "needs --reference"),
        ("check good.csv --reference master.csv", "needs --on"),
        (f"check good.csv {AGAINST_MASTER} --compare price --tolerance nan", "not a number"),
        ("check good.csv --contract orders.yaml --fail-on hihg", "Unknown severity"),
        ("check good.csv --contract orders.yaml --memory-limit lots", "lots"),
        ("infer absent.csv", "no file matches"),
        ("infer good.csv -o orders.yaml", "--force"),
        ("infer good.csv -o absent/orders.yaml", "No such file"),
        ("issues list --kind orfan", "Did you mean 'orphan'"),
        ("issues list --offset -1", "offset"),
        ("issues list --store-conn-id absent", "not defined"),
        ("issues summary --by colour", "Unknown field"),
        ("issues clear", "contract"),
        ("issues ack 7", "no issue 7"),
        ("issues recheck 7", "no issue 7"),
        ("issues waive 1 --reason late --until soon", "neither a span"),
        ("issues prune --older-than 2999-01-01", "future"),
    ],
)
def test_an_error_is_one_line(cli, line, words):
    (message,) = cli(line, 2).splitlines()
    assert message.startswith("airflow-drift: ")
    assert words in message


def test_an_inferred_contract_passes_its_file_and_blocks_a_bad_one(cli):
    assert [one["name"] for one in cli("infer good.csv --json")["schema"][0]["properties"]] == ["id", "price"]
    cli("infer good.csv -o drawn.yaml")
    assert cli("infer good.csv") == Path("drawn.yaml").read_text()
    assert cli("check good.csv --contract drawn.yaml").startswith("PASSED")
    assert "n/a" in cli("check bad.csv --contract drawn.yaml", 1)


def test_a_piped_contract_keeps_unprintable_names_exact(capsys):
    names = ["unit\xa0price", "a\u200bb", "\x1b[2J\x9b"]
    Path("odd.jsonl").write_text(json.dumps(dict.fromkeys(names, 1)))
    assert main(["infer", "odd.jsonl"]) == 0
    printed = capsys.readouterr().out
    assert [field.name for field in Contract.from_odcs(printed).fields] == names
    assert not {"\x1b", "\x9b"} & set(printed)


def test_the_life_of_an_issue(cli):
    check = "check bad.csv --contract orders.yaml --persist"
    assert cli("db upgrade --json")["version"]
    cli(check, 1)
    cli("check wide.csv --contract orders.yaml --persist")
    assert [issue["id"] for issue in cli("issues list --contract orders --json")] == [2, 1]
    assert cli("issues list --contract other --json") == []
    assert [line.split()[:4] for line in cli("issues list --sort id").splitlines()] == [
        ["ID", "STATE", "SEVERITY", "KIND"],
        ["1", "open", "critical", "invalid_value"],
        ["2", "open", "low", "extra_field"],
    ]
    assert cli("issues summary --by 'severity, field' --kind invalid_value --json") == [
        {"severity": "critical", "field": "price", "count": 1}
    ]
    assert cli("issues ack 1 --by me --json")["state"] == "acknowledged"
    cli("issues waive 1 --reason late --until 2d --by you")
    assert "Waived by you" in cli(check)
    cli("issues reopen 1 --by me")
    assert cli("issues recheck 1 --by me --json", 1)["remaining"] == [1]
    Path("bad.csv").unlink()
    assert "could not be rechecked" in cli("issues recheck 1 --by me", 2)
    Path("bad.csv").write_text(FILES["good.csv"])
    assert cli("issues recheck 1 --by me") == "1 issue resolved: 1\n"
    assert cli("issues clear --contract orders --field price --by me --json") == {"cleared": []}
    assert cli("issues clear --contract orders --by me --json") == {"cleared": [2]}
    assert cli("issues list") == "No issues.\n"
    assert cli("issues prune --older-than 0d --dry-run --json")["issues"] == 2
    assert len(cli("issues list --state all --json")) == 2
    cli("issues prune --older-than 0d")
    assert cli("issues list --state all --json") == []


def command(line):
    arguments = [sys.executable, "-X", "importtime", "-m", "airflow_provider_drift.cli", *line.split()]
    return subprocess.run(arguments, text=True, capture_output=True)


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", {"airflow", "sqlalchemy", "pyarrow", "sqlglot"}),
        ("check good.csv --contract orders.yaml", {"airflow", "sqlalchemy"}),
    ],
)
def test_start_up_imports_only_what_is_needed(line, unwanted):
    done = command(line)
    imported = {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}
    assert (done.returncode, imported & {*unwanted, "argparse"}) == (0, {"argparse"})


def test_airflows_log_stays_out_of_the_json():
    assert json.loads(command("check wide.csv --contract orders.yaml --persist --json").stdout)["issues"]


def test_a_terminal_gets_a_progress_bar_that_is_erased(monkeypatch):
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        assert main(["check", "good.csv", "--contract", "orders.yaml"]) == 0
        stream.write("\n")
    with open(screen, "rb") as stream:
        shown = os.fsdecode(stream.readline())
    assert "1 of 1 file, 2 rows" in shown
    assert shown.rstrip().endswith("\r\x1b[K")


def test_a_rule_on_the_command_line(cli):
    assert "fails the rule 'dear'" in cli(
        "check good.csv --contract orders.yaml --rule dear 'price > 2 * id'", 1
    )
    assert "--contract" in cli("check good.csv --rule dear 'price > id'", 2)
