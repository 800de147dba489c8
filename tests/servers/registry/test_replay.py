"""A feed that really drifted, day by day."""

import csv

import pytest

from airflow_provider_drift import Contract, registry, store

RENAMES = {
    "2020-03-22": {
        "Province/State": "Province_State",
        "Country/Region": "Country_Region",
        "Last Update": "Last_Update",
        "Latitude": "Lat",
        "Longitude": "Long_",
    },
    "2020-11-09": {"Incidence_Rate": "Incident_Rate", "Case-Fatality_Ratio": "Case_Fatality_Ratio"},
}
FIRST = {
    "Province/State": "string present",
    "Country/Region": "string not null",
    "Last Update": "string not null",
    "Confirmed": "bigint",
    "Deaths": "bigint",
    "Recovered": "bigint",
}


def names(contract):
    return [field.name for field in registry.show(contract).contract.fields]


def test_jhu_daily_reports(default_store, shared_data, gate):
    registry.register(Contract("reports", FIRST, closed=True), by="test")
    registry.derive("lake", "reports", by="test", table="lake.reports", used_by="archive")
    scored = 'SELECT *, "Deaths" / "Confirmed" AS score FROM lake WHERE "Confirmed" > 0'
    registry.derive("scored", sql=scored, by="test", used_by="dashboard")
    blocked, passed = [], []

    for path in sorted((shared_data / "jhu_daily_reports").glob("*.csv")):
        day = path.stem
        with path.open(encoding="utf-8-sig") as file:
            header = next(csv.reader(file))
        if gate(path, "reports", run_id=day).blocked:
            blocked.append(day)
            assert gate(path, "reports", run_id=day, try_number=2).blocked
            assert store.fetch_issues().total
            (proposal,) = registry.proposals()
            renames = {change.path: change.renamed_to for change in proposal.changes if change.renamed_to}
            assert renames == RENAMES.get(day, {})

            impact = registry.impact(proposal_id=proposal.id)
            assert [(step.name, step.status) for step in impact.steps] == [
                (name, "changes") for name in ("reports", "lake", "scored")
            ]
            assert impact.dag_ids == ["archive", "dashboard", "load"]
            for old, new in renames.items():
                assert (
                    f'ALTER TABLE "lake"."reports" RENAME COLUMN "{old}" TO "{new}";' in impact.steps[1].alter
                )

            decision = {"by": "test", "base_version": proposal.base_version}
            if renames:
                with pytest.raises(registry.UnreadablePartitionsError) as refusal:
                    registry.accept(proposal.id, **decision)
                assert refusal.value.partitions == impact.steps[0].unreadable
                assert passed[-1] in refusal.value.partitions.names
            registry.accept(proposal.id, **decision, confirm_unreadable=bool(renames))
            assert not registry.impact("reports").in_step
            registry.propagate("reports", by="test", accept=True)
            assert gate(path, "reports", run_id=day, try_number=3).issues == []
        passed.append(str(path))
        assert [(issue.check, issue.kind, issue.field) for issue in store.fetch_issues()] == []
        assert registry.proposals() == []
        assert names("reports") == names("lake") == header
        assert names("scored") == [*header, "score"]

    assert blocked == ["2020-03-01", "2020-03-22", "2020-05-29", "2020-11-09"]
    assert [version.version for version in registry.versions("scored")] == [1, 2, 3, 4, 5]
    assert str(registry.show("scored").contract.paths["Lat"][0].type) == "double"
    assert not gate(passed[0], "reports@1", run_id="backfill").blocked
