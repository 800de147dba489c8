"""Change the contract in an ODCS file, and keep the rest of the file: its other keys, order and comments."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping, MutableMapping
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.util import load_yaml_guess_indent

from airflow_provider_drift.contracts.diff import moved
from airflow_provider_drift.contracts.odcs.freshness import is_freshness
from airflow_provider_drift.contracts.odcs.properties import name_in_data
from airflow_provider_drift.contracts.odcs.quality import unique_group
from airflow_provider_drift.contracts.odcs.reader import read_odcs, walk
from airflow_provider_drift.contracts.odcs.rules import read_rule
from airflow_provider_drift.contracts.odcs.text import parse
from airflow_provider_drift.contracts.quality.renames import respelled
from airflow_provider_drift.model.contract import Contract
from airflow_provider_drift.model.errors import ContractError

_TYPE_KEYS = ("logicalType", "physicalType", "logicalTypeOptions")
# Lists that also hold the author's own entries.
_SHARED = ("quality", "customProperties", "relationships")


def edited_odcs(text: str, old: Contract, new: Contract, renames: Mapping[str, str], folder: str) -> str:
    """Make in the file the edits that lead from ``old``, as we would write it, to ``new``.

    :param renames: from old paths to new ones.
    :param folder: where the files lie that its relationships lead to.
    """
    body = text.removeprefix("\ufeff").replace("\r\n", "\n")
    is_json, yaml = body.lstrip().startswith("{"), YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    read = parse if is_json else yaml.load
    document = read(body)
    version = "3.2" if str(document["apiVersion"]).startswith("v3.2") else "3.1"
    node, move = (
        next(one for one in document["schema"] if one["name"] == old.name),
        partial(moved, renames=renames),
    )
    # The file's own rules get the new names in place, since it may spell them otherwise than we do.
    for owner in (node, *(prop for _, _, prop in walk(node))):
        for entry in owner.get("quality", ()):
            if not read_rule(entry) and not unique_group(entry):
                entry.update(respelled(entry, old, move))
    kept = (replace(one, entry={**one.entry, **respelled(one.entry, old, move)}) for one in old.quality)
    followed = replace(old, quality=tuple(kept))
    before, after = (read(contract.to_odcs(version=version))["schema"][0] for contract in (followed, new))
    _edit(node, before, after, "", renames)
    for level in filter(is_freshness, document.get("slaProperties", ())):
        owner, _, path = level.get("element", "").partition(".")
        if owner == old.name and path in old.paths:
            level["element"] = f"{owner}.{moved(path, renames)}"
    result = _as_json(document, body) if is_json else _as_yaml(yaml, document, body)
    try:
        is_right = read_odcs(result, name=old.name, base_dir=folder) == read_odcs(new.to_odcs())
        fault = None if is_right else "it would say something else than was accepted."
    except ContractError as error:
        fault = str(error)
    if fault:
        raise ContractError(f"The file of {old.name!r} must be edited by hand: {fault}")
    return "\ufeff" * text.startswith("\ufeff") + (result.replace("\n", "\r\n") if "\r\n" in text else result)


def _as_json(document: Any, body: str) -> str:
    indent = re.search(r"\n( +)", body)
    encoded = msgspec.json.Encoder(decimal_format="number").encode(document).decode()
    return msgspec.json.format(encoded, indent=len(indent[1]) if indent else 2) + "\n"


def _as_yaml(yaml: YAML, document: Any, body: str) -> str:
    _, indent, offset = load_yaml_guess_indent(body)
    yaml.indent(mapping=2, sequence=indent or 2, offset=offset or 0)
    yaml.dump(document, stream := io.StringIO())
    # What stands before the document's start is not part of it, and would be lost.
    opening = re.match(r"(?:(?:#.*)?\n)*---\n", body)
    return (opening[0] if opening else "") + stream.getvalue()


def _edit(node: Any, before: Any, after: Any, path: str, renames: Mapping[str, str]) -> None:
    is_retyped = any(before.get(key) != after.get(key) for key in _TYPE_KEYS[:2])
    for key in dict.fromkeys([*before, *after, *_TYPE_KEYS]):
        was, now = before.get(key), after.get(key)
        if was == now and not (is_retyped and key in _TYPE_KEYS):
            continue
        if key == "name":
            node["physicalName" if node.get("physicalName") else "name"] = now
        elif key == "properties" and was and now and key in node:
            _edit_members(node[key], was, now, path, renames)
        elif key == "items" and was and now and key in node:
            _edit(node[key], was, now, f"{path}[]", renames)
        elif key in _SHARED:
            # What stays is left alone, since the file may say it in other words.
            gone = [entry for entry in was or () if entry not in (now or ())]
            theirs = [entry for entry in node.get(key, ()) if not any(_says(entry, e) for e in gone)]
            _put(node, key, theirs + [entry for entry in now or () if entry not in (was or ())] or None)
        else:
            _put(node, key, now)


def _says(entry: Mapping[str, Any], ours: Mapping[str, Any]) -> bool:
    return all(entry.get(key) == value for key, value in ours.items() if key != "type")


def _put(node: MutableMapping[str, Any], key: str, value: Any) -> None:
    if value is None:
        node.pop(key, None)
    else:
        node[key] = value


def _edit_members(nodes: Any, before: Any, after: Any, parent: str, renames: Mapping[str, str]) -> None:
    prefix = f"{parent}." if parent else ""
    by_name, written, wanted = {name_in_data(node): node for node in nodes}, {}, {p["name"]: p for p in after}
    for was in before:
        path = prefix + was["name"]
        name = renames.get(path, path).removeprefix(prefix)
        if name in wanted and was["name"] in by_name:
            written[name] = by_name[was["name"]]
            _edit(written[name], was, wanted[name], path, renames)
    for place, (name, prop) in enumerate(wanted.items()):
        if place < len(nodes):
            nodes[place] = written.get(name, prop)
        else:
            nodes.append(written.get(name, prop))
    while len(nodes) > len(wanted):
        nodes.pop()
