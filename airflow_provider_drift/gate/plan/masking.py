"""Finds the sensitive fields, and masks their values in paths and error messages too."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any, cast
from urllib.parse import unquote

from airflow_provider_drift.checks.plan import EVERY_FIELD, Pairing
from airflow_provider_drift.gate.plan.sources import BoundSource
from airflow_provider_drift.gate.steps import Pass
from airflow_provider_drift.model.aliases import alias_paths
from airflow_provider_drift.model.issue import MASK, UNREAD_KINDS, Issue, Sample
from airflow_provider_drift.model.phrases import shape
from airflow_provider_drift.model.report import Coverage, Pinned
from airflow_provider_drift.model.secrets import Secrets
from airflow_provider_drift.model.stored import Sighting
from airflow_provider_drift.sources.base import Opened, ReadRequest

_PARTITION = re.compile(r"([^/=]+)=[^/]*/")
# A long one has been cut off before its closing quote.
_QUOTED = re.compile(r"""(?<!\w)(['"])((?:\\.|(?!\1).)*)(\1?)""", re.DOTALL)
_PLACES = ("location", "file", "reference_location")
# Of an issue, a coverage entry, a manifest and a sighting. The rest are our own words, which programs read.
_FREE_TEXT = (
    *("source", "check", "contract", "message", "record_id", "samples", "details"),
    *("notes", "label", "location", "partitions"),
)


def secrets_of(bound: BoundSource) -> set[str]:
    """The paths of a source's sensitive fields.

    If ``sensitive=`` names an unknown field, all are masked: it may be misspelt, or this batch may just lack
    it.
    """
    opened, contract = bound.opened, bound.contract
    unknown = set(opened.source.sensitive) - {EVERY_FIELD, *(contract.paths if contract else ())}
    unknown -= alias_paths(contract.fields if contract else ()).keys()
    if unknown and contract is None:
        shown = opened.as_contract() or bound.surveyed("draft", ReadRequest(head=1000))
        unknown -= set(shown.paths) if shown else set()
    if unknown:
        note = f"All values are masked, since sensitive= names the unknown field {min(unknown)!r}."
        opened.notes = [*opened.notes, note]
        return {EVERY_FIELD}
    return {*opened.source.sensitive, *(contract.sensitive_paths if contract else ())}


def spread_secrets(passes: Sequence[Pass], pairings: Sequence[Pairing]) -> None:
    """Also mark as sensitive what is compared with a secret, and other declarations of the same data."""
    if not any(pass_.plan.sensitive for pass_ in passes):
        return
    twins = [
        (one.plan, other.plan)
        for one, other in permutations(passes, 2)
        if not set(one.bound.opened.parts).isdisjoint(other.bound.opened.parts)
    ]
    aliases = [(pass_.plan, alias_paths(pass_.plan.expected)) for pass_ in passes]
    known = 0
    while known < (known := sum(len(pass_.plan.sensitive) for pass_ in passes)):
        for plan, twin in twins:
            plan.sensitive |= twin.sensitive
        for plan, spellings in aliases:
            for alias, path in spellings.items():
                if not plan.sensitive.isdisjoint((alias, path)):
                    plan.sensitive.update((alias, path))
        for pairing in pairings:
            for own, other in pairing.pairs:
                if pairing.source.hides(own.path) or pairing.reference.hides(other.path):
                    pairing.source.sensitive.add(own.path)
                    pairing.reference.sensitive.add(other.path)


class Masks:
    """Masks sensitive values in folder names such as ``ssn=123``, and in errors that quote them.

    :param secrets: of the declarations. They can show wherever a source or its place is named.
    """

    def __init__(self, passes: Sequence[Pass], pins: Mapping[Opened, Pinned], secrets: Secrets) -> None:
        self._secrets = secrets
        folders: set[str] = set()
        # By source, the words that its author wrote, which are no secrets.
        self._fields: dict[str, set[str]] = {}
        for plan, opened in ((p.plan, p.bound.opened) for p in passes if p.plan.sensitive):
            paths = (path for path in (*opened.parts, *pins[opened]["location"]) if "=" in path)
            names = {name for path in paths for name in _PARTITION.findall(f"{path}/")}
            folders.update(name for name in names if plan.hides(unquote(name)))
            chains = [*(plan.contract.paths.values() if plan.contract else ()), plan.expected]
            self._fields[plan.source.name] = {
                name for chain in chains for f in chain for name in f.names
            } | set(re.findall(r"\w+", " ".join(pins[opened]["location"])))
        self._folder = folders and re.compile(rf"(?<!\w)({'|'.join(map(re.escape, folders))})=[^/\n]*")

    def _text(self, text: str, issue: Issue) -> str:
        text = self._path(text)
        if (fields := self._fields.get(issue.source)) is None or issue.kind not in UNREAD_KINDS:
            return text
        return _QUOTED.sub(lambda q: q[0] if q[2] in fields else q[1] + shape(q[2]) + q[3], text)

    def _path(self, text: str) -> str:
        return self._folder.sub(rf"\1={MASK}", text) if self._folder else text

    def issue(self, issue: Issue) -> Issue:
        def sample(given: Mapping[str, Any]) -> Sample:
            prose = {key: self._path(given[key]) for key in _PLACES if given.get(key)}
            prose |= {"reason": self._text(given["reason"], issue)} if given.get("reason") else {}
            return cast(Sample, {**given, **prose})

        if self._fields:
            message = self._text(issue.message, issue)
            issue = replace(issue, message=message, samples=list(map(sample, issue.samples)))
        return replace(issue, **self._hidden(vars(issue))) if self._secrets else issue

    def coverage(self, entry: Coverage) -> Coverage:
        entry = entry | {"notes": list(map(self._path, entry["notes"]))}
        return cast(Coverage, {**entry, **self._hidden(entry)})

    def sighting(self, seen: Sighting) -> Sighting:
        return replace(seen, **self._hidden(vars(seen)))

    def manifest(self, pins: Iterable[tuple[Opened, Pinned]]) -> dict[str, Pinned]:
        manifest: dict[str, Pinned] = {}
        for opened, real in pins:
            name, pinned = self._secrets.hide(opened.source.name), self._pinned(real)
            # Two declarations may have been given one name.
            names = (name + (f"#{n}" if n > 1 else "") for n in range(1, len(manifest) + 2))
            manifest[next(name for name in names if manifest.get(name, pinned) == pinned)] = pinned
        return manifest

    def _pinned(self, real: Pinned) -> Pinned:
        pinned = real | cast(Pinned, self._hidden(real))
        if not (self._secrets or self._folder):
            return pinned
        # The output of a split lies where the DAG says, so its path tells nothing of the data.
        is_listed = "good" not in real.get("details", {})
        files = list(real.get("files", ()))
        shown = [
            file | {"path": self._secrets.hide(self._path(file["path"]) if is_listed else file["path"])}
            for file in files
        ]
        return pinned if shown == files else pinned | {"files": shown, "masked": True}

    def _hidden(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self._secrets.hide(facts[key]) for key in _FREE_TEXT if key in facts}
