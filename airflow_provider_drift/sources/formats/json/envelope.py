"""Finds the array that ``Files(records=...)`` names in a JSON document, without decoding its records."""

from __future__ import annotations

import msgspec

from airflow_provider_drift.model.errors import UnreadableError
from airflow_provider_drift.model.phrases import is_plain_name, some
from airflow_provider_drift.sources.files.reading import FilePass
from airflow_provider_drift.sources.formats.json.decoding import broken

_KINDS = {b"{": "an object", b"[": "an array", b'"': "text", b"n": "null", b"t": "true", b"f": "false"}


class _Key:
    """Equal to no other, since of two equal keys the decoder would keep only the last."""

    def __init__(self, _: type, name: str) -> None:
        self.name = name


UNDECODED = msgspec.json.Decoder(msgspec.Raw)
_MEMBERS = msgspec.json.Decoder(dict[_Key, msgspec.Raw], dec_hook=_Key)


def records_in(document: bytes | bytearray, file_pass: FilePass, first_line: int = 1) -> msgspec.Raw:
    try:
        value = UNDECODED.decode(document)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise broken(bytes(document), error, first_line) from None
    keys, here = file_pass.source.record_keys, "the document"
    problem = f"it has no records at {'.'.join(keys)!r}"
    for depth, key in enumerate(keys, 1):
        if (kind := _kind(value)) != "an object":
            raise UnreadableError(f"{problem}: {here} is {kind}, not an object")
        members = _MEMBERS.decode(value)
        found = [member for name, member in members.items() if name.name == key]
        if len(found) > 1:
            raise UnreadableError(f"duplicate key: {key!r} appears {len(found)} times in {here}")
        if not found:
            raise UnreadableError(f"{problem}: {here} has no key {key!r}{_listing(members, file_pass)}")
        value, here = found[0], repr(".".join(keys[:depth]))
    if (kind := _kind(value)) != "an array":
        listing = _listing(_MEMBERS.decode(value), file_pass) if kind == "an object" else ""
        raise UnreadableError(f"{problem}: that is {kind}, not an array{listing}")
    return value


def _kind(value: msgspec.Raw) -> str:
    return _KINDS.get(bytes(memoryview(value)[:1]), "a number")


def _listing(members: dict[_Key, msgspec.Raw], file_pass: FilePass) -> str:
    # A secret may have become a key.
    names = [] if file_pass.secrets else [repr(key.name) for key in members if is_plain_name(key.name)]
    return f". Its keys are {some(names, len(members))}" if names else ""
