"""Files in an object store, behind the filesystem that Airflow gives for a connection."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property, partial, reduce
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, cast

from fsspec.asyn import sync

from airflow_provider_drift import connections
from airflow_provider_drift.model.errors import (
    ConfigError,
    DriftError,
    UnreachableError,
    UnreadableError,
    missing_extra,
)
from airflow_provider_drift.model.sources import without_secrets
from airflow_provider_drift.model.urls import ObjectUrl
from airflow_provider_drift.sources.files.globs import Glob, fixed_start, is_glob
from airflow_provider_drift.sources.files.reading import CHANGED
from airflow_provider_drift.sources.files.storage import File, FileList, Matches, Storage

LEAST_BYTES = 16 << 10
MOST_AHEAD_BYTES = 8 << 20
# How many are under way at once.
REQUESTS = 32
Entry = dict[str, Any]
# What fsspec's filesystems call the mark of an object's content, the most telling first.
_TOKENS = ("ETag", "etag", "md5Hash", "generation", "mtime", "LastModified", "last_modified", "created")
_REPLACED = ("PreconditionFailed", "InvalidRange", "NoSuchKey")
_own_filesystems: dict[int, tuple[Any, Any]] = {}


class RangedStream(io.BufferedIOBase):
    """A seekable stream over an object.

    The longer it is read in order, the further it reads ahead. So a header is cheap and a whole file is fast.
    """

    def __init__(self, size: int, fetch: Callable[[int, int], bytes]) -> None:
        self._size, self._fetch = size, fetch
        self._position = self._held_from = self._in_order = 0
        self._held = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("it is too short")
        if position != self._position:
            self._position, self._in_order = position, 0
        return position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        end = self._size if size is None or size < 0 else min(self._size, start + size)
        if end <= start:
            return b""
        at = start - self._held_from
        content = self._held[at : at + end - start] if at >= 0 else b""
        if (rest := start + len(content)) < end:
            ahead = max(LEAST_BYTES, min(self._in_order, MOST_AHEAD_BYTES))
            self._held, self._held_from = self._fetch(rest, min(self._size, max(end, rest + ahead))), rest
            content += self._held[: end - rest]
        self._position, self._in_order = end, self._in_order + end - start
        return content

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)


class Lister:
    def __init__(self, fs: Any, *, is_s3: bool) -> None:
        self._fs, self._is_s3 = fs, is_s3

    def find(self, location: str) -> list[tuple[str, Entry, str | None]]:
        """The key of each object, its facts, and its path below the location unless named outright."""
        key, entry = location.rstrip("/"), None
        if "/" in key:
            with suppress(FileNotFoundError):
                entry = self._fs.info(key)
        is_file = entry is not None and entry["type"] == "file" and key == location
        # Some writers mark a folder with an empty object of the same name.
        if entry and is_file and entry["size"]:
            return [(key, entry, None)]
        names = key.split("/")
        fixed = len(names) if entry else next((i for i, n in enumerate(names) if is_glob(n)), len(names))
        folder = "/".join(names[:fixed])
        found = self._matching(folder, names[fixed:])
        if entry and is_file and not found:
            return [(key, entry, None)]
        if not found:
            self._require_bucket(names[0])
        return [(name, facts, name[len(folder) + 1 :]) for name, facts in found.items()]

    def _require_bucket(self, bucket: str) -> None:
        try:
            # Rights may be limited to a prefix, in which case the listing has shown that the bucket exists.
            with suppress(PermissionError):
                self._fs.info(bucket)
        except FileNotFoundError:
            raise UnreachableError(f"the bucket {bucket!r} does not exist") from None

    def _matching(self, top: str, steps: list[str]) -> dict[str, Entry]:
        """List one level at a time, and all of its folders at once."""
        files: dict[str, Entry] = {}
        folders, depth, glob = [top], 0, Glob(steps)
        with ThreadPoolExecutor(REQUESTS, "drift-list") as pool:
            while folders:
                step = "**" if depth >= len(steps) or "**" in steps[:depth] else steps[depth]
                listings = pool.map(self._entries, folders, [step] * len(folders))
                folders, depth = [], depth + 1
                for name, entry in (pair for listing in listings for pair in listing):
                    below = name[len(top) + 1 :].split("/")
                    if entry["type"] != "directory":
                        files |= {name: entry} if glob.matches(below) else {}
                    elif reduce(Glob.inside, below, glob):
                        folders.append(name)
        parents = {name.rpartition("/")[0] for name in files}
        marks = {above for parent in parents for above in accumulate(parent.split("/"), "{}/{}".format)}
        return {name: entry for name, entry in files.items() if entry["size"] or name not in marks}

    def _entries(self, folder: str, step: str) -> list[tuple[str, Entry]]:
        try:
            if self._is_s3:
                start = fixed_start(step)
                entries = list(_keys(self._fs, f"{folder}/{start}", is_one_level=step != "**"))
            else:
                entries = self._fs.ls(folder, detail=True)
        except FileNotFoundError:
            self._require_bucket(folder.partition("/")[0])
            return []
        named = ((entry["name"].lstrip("/"), entry) for entry in entries)
        # An object whose name ends in a slash only marks a folder.
        named = ((name, e) for name, e in named if e["type"] == "directory" or not name.endswith("/"))
        # On S3, a slash at the end of a folder is one of two in a row.
        named = ((name if self._is_s3 else name.rstrip("/"), entry) for name, entry in named)
        return [(name, entry) for name, entry in named if name.startswith(f"{folder}/")]


def _keys(fs: Any, start: str, *, is_one_level: bool) -> Iterator[Entry]:
    """The listings of s3fs take either the start of a name or a single level, but not both."""
    bucket, _, prefix = start.partition("/")
    request = {"Bucket": bucket, "Prefix": prefix, "Delimiter": "/" * is_one_level, **fs.req_kw}
    while True:
        page = fs.call_s3("list_objects_v2", **request)
        for folder in page.get("CommonPrefixes", ()):
            yield {"name": f"{bucket}/{folder['Prefix'][:-1]}", "type": "directory"}
        for entry in page.get("Contents", ()):
            yield entry | {"name": f"{bucket}/{entry['Key']}", "type": "file", "size": entry["Size"]}
        if not page.get("IsTruncated"):
            return
        request["ContinuationToken"] = page["NextContinuationToken"]


class ObjectStorage(Storage):
    is_remote = True

    def __init__(self, location: str, conn_id: str | None) -> None:
        self._location, self._conn_id = location, conn_id
        self._url = _parsed(location)
        self._credentials = conn_id or self._url.conn_id
        self._is_s3 = self._url.protocol == "s3"
        if self._is_s3 and not (find_spec("s3fs") and find_spec("airflow.providers.amazon")):
            raise missing_extra("S3", "s3")
        # Once the store is lost, each further object would wait through all of the client's retries.
        self._lost: str | None = None

    @cached_property
    def _fs(self) -> Any:
        """A copy of Airflow's filesystem, which remembers listings and has only ten connections to S3."""
        shared = connections.filesystem(self._location, self._conn_id)
        if id(shared) not in _own_filesystems:
            options = shared.storage_options | {"use_listings_cache": False, "skip_instance_cache": True}
            if self._is_s3:
                given = options.get("config_kwargs") or {}
                options["config_kwargs"] = {"max_pool_connections": 2 * REQUESTS} | given
            _own_filesystems[id(shared)] = shared, type(shared)(*shared.storage_args, **options)
        return _own_filesystems[id(shared)][1]

    @contextmanager
    def _asking(self) -> Iterator[Any]:
        """Mark errors of the client as the store's, so that none is reported as a fault in the data."""
        if self._lost:
            raise UnreachableError(self._lost)
        try:
            yield self._fs
        except DriftError:
            raise
        except Exception as error:
            code = _code(error)
            cause = f"{code or type(error).__name__}: {str(error).rstrip('.')}"
            if isinstance(error, PermissionError):
                whose = f"the connection {self._credentials!r}" if self._credentials else "the worker"
                cause = f"access was refused ({cause}). Check the credentials and rights of {whose}"
                raise UnreachableError(self._masked(cause)) from None
            self._lost = self._masked(f"the object store failed ({cause})")
            raise UnreachableError(self._lost) from None

    def _masked(self, text: str) -> str:
        return connections.without_secrets(without_secrets(text), self._credentials)

    def _key(self, location: str) -> str:
        key = (url := _parsed(location)).key
        if url.of(key) != self._url.of(key):
            raise ConfigError(
                f"{location} and {self._location} are in different stores. Make them two sources."
            )
        return key

    def _file(self, key: str, entry: Entry) -> File:
        token = next((entry[name] for name in _TOKENS if entry.get(name)), "")
        # A listing and a look-up may spell one instant differently.
        token = token.timestamp() if isinstance(token, datetime) else token
        return File(self._url.of(key), int(entry["size"]), str(token).strip('"'))

    def find(self, location: str) -> Matches:
        key = self._key(location)
        with self._asking() as fs:
            found = Lister(fs, is_s3=self._is_s3).find(key)
        files = FileList.of(self._file(name, entry) for name, entry, _ in found)
        return Matches(files, [below or "" for *_, below in found])

    def look_up(self, path: str) -> File | None:
        key = self._key(path)
        with self._asking() as fs, suppress(FileNotFoundError):
            entry = fs.info(key)
            return self._file(key, entry) if entry["type"] == "file" else None
        return None

    def look_up_all(self, paths: Sequence[str]) -> list[File | None]:
        with ThreadPoolExecutor(REQUESTS, "drift-look-up") as pool:
            return [*map(self.look_up, paths[:1]), *pool.map(self.look_up, paths[1:])]

    def open(self, file: File) -> IO[bytes]:
        return cast("IO[bytes]", RangedStream(file.size, partial(self._fetch, file)))

    def read(self, file: File) -> bytes:
        return self._fetch(file, 0, file.size)

    def _fetch(self, file: File, start: int, end: int) -> bytes:
        """Bytes of the object as it was listed."""
        key = self._key(file.path)
        with self._asking() as fs:
            try:
                if self._is_s3:
                    content = _get_if_unchanged(fs, key, file.token, start, end)
                else:
                    content = fs.cat_file(key, start=start, end=end)
            except OSError as error:
                if _code(error) in _REPLACED or (isinstance(error, FileNotFoundError) and not self._is_s3):
                    raise UnreadableError(CHANGED) from None
                if _code(error) == "InvalidObjectState":
                    raise UnreadableError("it is archived. Restore it first") from None
                raise
        if len(content) != end - start or (not self._is_s3 and self.look_up(file.path) != file):
            raise UnreadableError(CHANGED)
        return content

    def full_path(self, location: str) -> str:
        return location

    def put(self, draft: Path, path: str) -> File:
        with self._asking() as fs:
            fs.put_file(str(draft), self._key(path))
            written = self._file(self._key(path), fs.info(self._key(path)))
        draft.unlink()
        return written

    def remove(self, path: str) -> None:
        with self._asking() as fs, suppress(FileNotFoundError):
            fs.rm_file(self._key(path))

    def is_outage(self, error: BaseException) -> bool:
        # Arrow's readers may put an error of their own in place of the one that their stream raised.
        return isinstance(error, UnreachableError) or (self._lost is not None and isinstance(error, OSError))

    def describe(self, error: BaseException) -> str:
        if isinstance(error, UnreachableError):
            return str(error)
        return self._lost if self._lost and self.is_outage(error) else self._masked(super().describe(error))


def _parsed(location: str) -> ObjectUrl:
    if (shown := without_secrets(location)) != location:
        raise ConfigError(f"{shown} was given with a password or a signature. Put those in a connection.")
    url = ObjectUrl.parse(location)
    if not url or not url.bucket or is_glob(url.bucket):
        raise ConfigError(f"{location} must start with a scheme and one bucket, as in s3://bucket/key.")
    return url


def _code(error: BaseException) -> str | None:
    """S3's name for an error, which s3fs leaves in the cause of its own."""
    response = getattr(error.__cause__ or error, "response", None)
    return response.get("Error", {}).get("Code") if isinstance(response, dict) else None


def _get_if_unchanged(fs: Any, path: str, etag: str, start: int, end: int) -> bytes:
    """One request. The files of s3fs would need two, and would pin the object as it is when opened."""
    bucket, _, key = path.partition("/")
    conditions = {"Range": f"bytes={start}-{end - 1}", **({"IfMatch": f'"{etag}"'} if etag else {})}

    async def content_of(response: Any) -> bytes:
        try:
            # Not every store that speaks S3 heeds the condition.
            if etag and response.get("ETag", etag).strip('"') != etag:
                raise UnreadableError(CHANGED)
            return cast("bytes", await response["Body"].read())
        finally:
            response["Body"].close()

    def attempt() -> bytes:
        response = fs.call_s3("get_object", Bucket=bucket, Key=key, **conditions, **fs.req_kw)
        return cast("bytes", sync(fs.loop, content_of, response))

    from aiohttp import ClientPayloadError

    # The client retries a request, but not a reply that breaks off.
    with suppress(ClientPayloadError, TimeoutError):
        return attempt()
    return attempt()
