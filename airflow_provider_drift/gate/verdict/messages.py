"""Writes the message of each issue: what, where and how many."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from airflow_provider_drift.checks import severity
from airflow_provider_drift.checks.drift import NULLABLE, TypeChange
from airflow_provider_drift.checks.findings import Difference, FindingKey, Problems, RowFaults, SchemaFaults
from airflow_provider_drift.gate.verdict.column_order import Moved
from airflow_provider_drift.model.issue import CRITICAL, Issue, IssueKind, Sample
from airflow_provider_drift.model.phrases import clipped, counted, quoted, some
from airflow_provider_drift.scan.base import Scan


def _consequence(differences: list[Difference]) -> str:
    changes = {difference.change for difference in differences}
    if TypeChange.INCOMPATIBLE in changes:
        return "The change is incompatible"
    if any(difference.loses_values for difference in differences):
        return "Not every value converts without loss"
    return "The change is safe" if changes == {TypeChange.SAFE} else "These values convert without loss"


class IssueWriter:
    def __init__(self, scan: Scan) -> None:
        self._plan, self._opened, self._findings = scan.plan, scan.opened, scan.findings
        self._name = scan.plan.label

    def _issue(self, finding_key: FindingKey) -> partial[Issue]:
        contract = self._plan.contract_of(finding_key.check)
        return partial(
            Issue,
            kind=finding_key.kind,
            check=finding_key.check,
            field=finding_key.field,
            source=self._plan.source.name,
            contract=contract.name if contract else None,
        )

    def _subject(self, finding_key: FindingKey) -> str:
        is_of_field = finding_key.field is not None and finding_key.kind is not IssueKind.RULE_FAILED
        return self._name if not is_of_field else f"{self._name}.{clipped(finding_key.field or '')}"

    def _listed(self, parts: Iterable[int]) -> str:
        ordered = sorted(parts)
        names = some(map(self._opened.label, ordered[:3]), len(ordered))
        return names if len(ordered) == 1 else f"{counted(len(ordered), self._opened.unit)} ({names})"

    def _quoted(self, value: str | None) -> str:
        return f"a value of the shape {value!r}" if self._plan.is_shape(value) else quoted(value)

    def problems(self) -> Iterator[Issue]:
        for kind, problems in self._findings.problems.items():
            samples, is_layout = list(self._causes(problems)), kind is IssueKind.LAYOUT_CHANGED
            said = [s["reason"] if s["file"] is None else f"{s['location']}: {s['reason']}" for s in samples]
            more = len(problems.parts) - len({sample["file"] for sample in samples[:3]})
            rest = f". So it is with {more:,} more" if more > 0 else ""
            yield self._issue(FindingKey(self._plan.checks[0], kind, None))(
                severity=severity.of_problem(kind),
                message=f"{self._name}: {'; '.join(said[:3])}{rest}.",
                count=len(problems.parts),
                samples=samples[: self._findings.sample_size],
                details={"found": "; ".join(sorted({s["reason"] for s in samples}))} if is_layout else {},
            )

    def _causes(self, problems: Problems) -> Iterator[Sample]:
        for part, causes in sorted(
            problems.causes.items(), key=lambda item: -1 if item[0] is None else item[0]
        ):
            for cause, (row, count) in causes.items():
                sample: Sample = {
                    "location": self._name,
                    "file": None,
                    "row": None,
                    "key": None,
                    "values": {},
                }
                sample = sample if part is None else self._opened.sample(part, row)
                others = f", and {counted(count - 1, 'more row')} like it" if row and count > 1 else ""
                yield sample | {"reason": clipped(cause, 500) + others}

    def no_rows(self, check: str) -> Issue:
        where = self._listed(range(len(self._opened.parts)))
        return self._issue(FindingKey(check, IssueKind.EMPTY_SOURCE, None))(
            severity=severity.of_problem(IssueKind.EMPTY_SOURCE),
            message=f"{self._name}: there are no rows in {where}. If that is expected, set allow_empty=True.",
            count=len(self._opened.parts),
        )

    def moved_columns(self, check: str, moves: Sequence[Moved], *, gate_writes_rows: bool) -> Issue:
        def order(names: Sequence[str]) -> str:
            return some(map(self._plan.shown_name, names), len(names))

        first, parts = moves[0], sorted(part for move in moves for part in move.parts)
        usual = "the last batch that passed" if first.usual_in is None else self._opened.label(first.usual_in)
        message = (
            f"{self._name}: another order of columns. It is {order(first.found)} "
            f"in {self._listed(first.parts)}, but {order(first.usual)} in {usual}."
        )
        if not gate_writes_rows:
            message += " A load that goes by position would swap them. Load the output of a split"
            message += ", or waive this once to make it the usual order." if first.usual_in is None else "."
        return self._issue(FindingKey(check, IssueKind.LAYOUT_CHANGED, None))(
            severity=severity.of_moved_columns(gate_writes_rows=gate_writes_rows),
            message=message,
            count=len(set(parts)),
            samples=list(map(self._opened.sample, parts[: self._findings.sample_size])),
            details={
                "expected": order(first.usual),
                "found": "; ".join(order(move.found) for move in moves[:5]),
            },
        )

    def schema(self, finding_key: FindingKey, faults: SchemaFaults) -> Issue:
        parts = faults.all_parts
        differences = sorted(
            faults.parts,
            key=lambda one: (-one.severity.rank, one.found == NULLABLE, -len(faults.parts[one])),
        )
        worst = differences[0]
        details = {
            name: value
            for name in ("expected", "found", "change", "renamed_to")
            if (value := getattr(worst, name))
        }
        if finding_key.kind is IssueKind.TYPE_CHANGED:
            sentence = self._retyped(finding_key, faults, differences)
            others = {one.found for one in differences if one.change is TypeChange.INCOMPATIBLE} - {
                worst.found
            }
            details |= {"also_found": ", ".join(sorted(map(str, others)))} if others else {}
        elif finding_key.kind is IssueKind.EXTRA_FIELD:
            forbidden = ", and its contract forbids that" if worst.severity is CRITICAL else ""
            sentence = f"not declared, but found in {self._listed(parts)}{forbidden}"
        else:
            some_records = "some records of " if all(one.in_some_rows for one in differences) else ""
            sentence = f"missing from {some_records}{self._listed(parts)}"
            rules = (rule for _, rule in self._plan.rules if finding_key.field in rule.needs)
            stopped = list(dict.fromkeys(f"the rule {rule.name!r}" for rule in rules))
            if stopped and not some_records:
                sentence += f", so no row there was checked by {some(stopped, len(stopped))}"
            if renamed := list(dict.fromkeys(one.renamed_to for one in differences if one.renamed_to)):
                details["renamed_to"] = renamed[0]
                sentence += f". Was it renamed to {' or '.join(repr(clipped(name)) for name in renamed[:3])}?"
        shown = sorted(faults.samples) + [part for part in sorted(parts) if part not in faults.samples]
        return self._issue(finding_key)(
            severity=worst.severity,
            message=f"{self._subject(finding_key)}: {sentence}{'' if sentence.endswith('?') else '.'}",
            count=len(parts),
            samples=[
                faults.samples.get(part) or self._opened.sample(part)
                for part in shown[: self._findings.sample_size]
            ],
            details={name: str(value) for name, value in details.items()} | faults.losses,
        )

    def _retyped(self, finding_key: FindingKey, faults: SchemaFaults, differences: list[Difference]) -> str:
        by_type: dict[str | None, set[int]] = {}
        for difference in differences:
            by_type.setdefault(difference.found, set()).update(faults.parts[difference])
        worst = differences[0]
        sentence = " and ".join(
            f"{found} in {self._listed(parts)}" for found, parts in list(by_type.items())[:3]
        )
        others = self._plan.parts_checked(finding_key.check, len(self._opened.parts)) - len(faults.all_parts)
        others -= len(self._findings.parts_without(finding_key.field) - faults.all_parts)
        sentence += (
            f", but {worst.expected} in the other {others:,}"
            if others > 0
            else f", where {worst.expected} is expected"
        )
        for sample in list(faults.samples.values())[:1]:
            value = next(iter(sample["values"].values()), None)
            sentence += f". {sample['location']} has {self._quoted(value)}"
            sentence += f": {worst.cause}" if worst.cause else ""
        return f"{sentence}. {_consequence(differences)}"

    def rows(self, finding_key: FindingKey, faults: RowFaults) -> Issue:
        sentence = faults.sentence
        if sentence is None:
            verb = "is" if faults.count == 1 else "are"
            if finding_key.kind is IssueKind.NULL_VALUE:
                sentence = f"{verb} {' or '.join(faults.reasons)}, though it is required"
            elif len(faults.reasons) == 1:
                sentence = f"{verb} invalid: {next(iter(faults.reasons))}"
            else:
                usual = (f"{reason} ({count:,})" for reason, count in faults.reasons.most_common())
                sentence = f"{verb} invalid: {some(usual, len(faults.reasons), shown=3)}"
            for first in faults.samples[:1]:
                value = first["values"].get(finding_key.field or "")
                shown = "" if value is None else f"{self._quoted(value)} "
                sentence += f". The first is {shown}in {first['location']}"
        share = f"{faults.count:,} of {counted(self._findings.rows_read, 'row')}"
        only = faults.samples[0]["key"] if faults.count == 1 and faults.samples else None
        return self._issue(finding_key)(
            severity=faults.severity,
            message=f"{self._subject(finding_key)}: {share} {sentence}.",
            record_id=only,
            count=faults.count,
            samples=faults.samples,
            details=faults.details | faults.digest,
        )
