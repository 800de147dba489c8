"""Names each sample by its row's own key. A row without one is named by its join key."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from airflow_provider_drift.checks.plan import KeptColumn, SourcePlan
from airflow_provider_drift.checks.validation import without_rules
from airflow_provider_drift.engines.base import Engine
from airflow_provider_drift.model.frames import Frame
from airflow_provider_drift.model.issue import Sample
from airflow_provider_drift.model.phrases import clipped
from airflow_provider_drift.model.sources import Files
from airflow_provider_drift.scan.base import Scan
from airflow_provider_drift.scan.keys import key_text
from airflow_provider_drift.scan.row_numbers import Places
from airflow_provider_drift.scan.scanner import request_of
from airflow_provider_drift.sources.base import Opened
from airflow_provider_drift.sources.cells.base import pick
from airflow_provider_drift.sources.files.reading import done
from airflow_provider_drift.sources.sql.source import OpenedSql
from airflow_provider_drift.sources.threads import stop_if


def name_of(key: Sequence[KeptColumn]) -> str:
    return ",".join(column.path for column in key)


def own_key(plan: SourcePlan) -> tuple[KeptColumn, ...]:
    """The first unique key of a contract that has one value in each row."""
    contracts = filter(None, [plan.contract, *(step.contract for step in plan.validations)])
    keys = (
        tuple(KeptColumn(tuple(map(without_rules, contract.paths[path]))) for path in key)
        for contract in contracts
        for key in contract.unique_keys
    )
    return next((key for key in keys if not key[0].grain), ())


def kept_own_key(plan: SourcePlan) -> tuple[KeptColumn, ...]:
    key = own_key(plan)
    return key if all(column in plan.kept_columns for column in key) else ()


def keep_own_key(plan: SourcePlan, opened: Opened, engine: Engine, *, for_evidence: bool) -> None:
    """Keep the row's own key during the scan, if it cannot be read afterwards.

    Keeping it always would slow clean batches too.
    """
    is_read_again = (
        isinstance(opened.source, Files | Frame) and engine.name == "embedded" and not plan.sensitive
    )
    is_stated = isinstance(opened, OpenedSql) and bool(opened.shape.primary_key)
    key = own_key(plan)
    # A nested key would keep the check out of a database.
    is_within_reach = engine.name != "database" or all(len(column.chain) == 1 for column in key)
    if is_within_reach and (for_evidence or not (is_read_again or is_stated)):
        for column in key:
            plan.keep(column)


def set_key(sample: Sample, name: str, key: str) -> None:
    """Name a sample by its row's own key. In a conflict, the join key moves to its values."""
    joined_on, value = sample.get("key_name"), sample["key"]
    if "reference_values" in sample and joined_on not in (None, name):
        sample["values"] = {str(joined_on): value, **sample["values"]}
    sample["key"], sample["key_name"] = key, name


def name_rows(scan: Scan, cancel: threading.Event) -> None:
    """Give each sample's key its name, and read the own keys that the scan had no need for."""
    plan, findings = scan.plan, scan.findings
    samples = [sample for faults in findings.rows.values() for sample in faults.samples]
    for sample in (
        *samples,
        *(one for faults in findings.schema.values() for one in faults.samples.values()),
    ):
        if sample["key"] is not None and plan.record_key:
            sample.setdefault("key_name", name_of(plan.record_key))
    # What is read here is not judged, so in a source with secrets it might be a misplaced one.
    if not (key := own_key(plan)) or not isinstance(plan.source, Files | Frame) or plan.sensitive:
        return
    was_read = {column.path for column in key} <= {column.path for column in plan.kept_columns}
    wanted: defaultdict[str, defaultdict[int, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        is_named = was_read and sample.get("key_name") in (None, name_of(key))
        if not is_named and sample["file"] and sample["row"]:
            wanted[sample["file"]][sample["row"]].append(sample)
    for part, file in enumerate(scan.opened.parts if wanted else ()):
        for row, text in _keys_in(scan, key, part, wanted[file], cancel) if file in wanted else ():
            for sample in wanted[file][row]:
                set_key(sample, name_of(key), clipped(text))


def _keys_in(
    scan: Scan, key: Sequence[KeptColumn], part: int, rows: Collection[int], cancel: threading.Event
) -> Iterator[tuple[int, str]]:
    """Read the key's columns of one file, up to the last of these rows."""
    names = {name for column in key for name in column.paths}
    request = replace(
        request_of(scan.plan), reads=lambda f: f.name in names, required=frozenset(), parts=[part]
    )
    places = Places(scan.opened)
    for block in done(scan.opened.read(request)):
        stop_if(cancel)
        if block.records is None:
            return
        at = places.add(block) + pick(block.numbers, np.arange(block.records.size))
        numbers = scan.opened.row_numbers(*places.find(at))
        if len(chosen := np.flatnonzero(np.isin(numbers, list(rows)))):
            texts = key_text(block.records, key).take(chosen).to_pylist()
            yield from (
                (row, text) for row, text in zip(numbers[chosen].tolist(), texts, strict=True) if text
            )
        if numbers.max(initial=0) >= max(rows):
            return
