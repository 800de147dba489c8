"""Gives each source of a gate its identity in the store, and a digest of its content."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from airflow_provider_drift.gate.options import Options
from airflow_provider_drift.gate.steps import Pass, Step
from airflow_provider_drift.model.frames import Frame
from airflow_provider_drift.model.issue import UNREAD_KINDS, Issue, Severity
from airflow_provider_drift.model.report import Identity, Pinned
from airflow_provider_drift.sources.base import Opened
from airflow_provider_drift.sources.files.source import OpenedFiles

# Up to this size a batch is hashed even if the checks read only its headers.
_CHEAP_BYTES = 256 << 20


def identities(steps: Sequence[Step[Any]], options: Options) -> dict[Opened, Identity]:
    """The identity of each source. Declarations of the same data share one; lookalikes are numbered."""
    alike: dict[str, dict[str, Identity]] = defaultdict(dict)
    found: dict[Opened, Identity] = {}
    for step in steps:
        for position, opened in enumerate(pass_.bound.opened for pass_ in step.passes):
            if opened not in found:
                source, key = opened.source, opened.source.key(options.secrets.hide)
                known = alike[key]
                fresh: Identity = {
                    "name": options.secrets.hide(source.name),
                    "key": f"{key[:28]}{len(known):04x}" if known else key,
                    "checks": [],
                    "reference_of": [],
                }
                if source.bundle:
                    fresh["bundle"] = source.bundle
                place = opened.parts if isinstance(source, Frame) else source.place
                found[opened] = known.setdefault(repr(place), fresh)
            names = found[opened]["reference_of"] if position else found[opened]["checks"]
            if (name := options.secrets.hide(step.name)) not in names:
                names.append(name)
    return found


def content_of(pass_: Pass, pinned: Pinned, issues: Sequence[Issue], options: Options) -> str | None:
    """A digest of the source's content, or None.

    Files are hashed only if a finding may be waived or seen again, so a clean batch costs nothing.
    """
    opened, identity = pass_.bound.opened, pinned["source"]
    if not isinstance(opened, OpenedFiles):
        return None if pinned["kind"] in ("table", "query") else pinned["digest"]
    checks, fail_on = {*identity["checks"], *identity["reference_of"]}, Severity.parse(options.fail_on)
    matters = options.persist and any(
        issue.check in checks
        and (issue.kind.is_about_rows or issue.kind in UNREAD_KINDS or issue.severity.reaches(fail_on))
        for issue in issues
    )
    was_read = pass_.engine.name == "embedded" and bool(pass_.plan.validations or pass_.plan.kept_columns)
    is_affordable = was_read or opened.files.sizes.sum() <= _CHEAP_BYTES
    return opened.content(options.cancel) if matters and is_affordable else None
