"""Reports as a gate would make them, with the one thing that a test is about left to say."""

from airflow_provider_drift.model.issue import Issue, IssueKind, Severity
from airflow_provider_drift.model.report import Report
from airflow_provider_drift.model.run import RunRef

DRIFT = "schema_drift"
KEYS = "referential_integrity(id -> master:id)"
MASTER = {"name": "master", "key": "master", "checks": [], "reference_of": [KEYS]}


def run(run_id="monday", *, dag="orders", task="gate", index=-1, attempt=1):
    return RunRef(dag, run_id, task, index, attempt)


def drift(field="amount", kind="type_changed", severity="critical", found="string", **changes):
    stated = {"source": "orders", "contract": "orders", "message": f"{field} is {found}", "check": DRIFT}
    details = {"expected": "double", "found": found}
    return Issue(IssueKind(kind), Severity(severity), field=field, details=details, **stated | changes)


def orphans(*keys, **changes):
    samples = [
        {
            "location": f"orders.csv row {row}",
            "file": "orders.csv",
            "row": row,
            "key": key,
            "values": {"id": key},
        }
        for row, key in enumerate(keys, 1)
    ]
    stated = {
        "source": "orders",
        "contract": "orders",
        "check": KEYS,
        "field": "id",
        "message": f"{len(keys)} rows have no match",
        "record_id": keys[0] if len(keys) == 1 else None,
        "count": len(keys),
        "samples": samples,
    }
    return Issue(IssueKind.ORPHAN, Severity.CRITICAL, **stated | changes)


def files(path="in/orders.csv", version="v1"):
    return {
        "kind": "files",
        "conn_id": None,
        "location": [path],
        "digest": f"{path}@{version}",
        "count": 1,
        "files": [{"path": path, "size": 10, "token": version}],
    }


def table(name="public.orders"):
    return {"kind": "table", "conn_id": "dw", "location": [name], "digest": name}


def report(
    *issues,
    source="orders",
    pinned=None,
    master=None,
    checks=(DRIFT, KEYS),
    filtered=0,
    seconds=0.0,
    **covered,
):
    coverage = {
        "source": source,
        "status": "complete",
        "engine": "embedded",
        "files": 1,
        "files_checked": 1,
        "rows": 100,
        "fields": ["id", "amount", "day"],
        "notes": [],
    }
    return Report(
        blocked=any(issue.severity == "critical" for issue in issues),
        issues=list(issues),
        coverage=[coverage | covered | {"check": check} for check in checks],
        manifest={source: pinned or files(), "master": (master or files("master.csv")) | {"source": MASTER}},
        filtered=filtered,
        seconds=seconds,
    )
