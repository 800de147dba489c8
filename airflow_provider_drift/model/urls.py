"""The parts of a URL in an object store."""

from __future__ import annotations

import re
from dataclasses import dataclass

AZURE_SCHEMES = ("abfs", "abfss", "az", "wasb", "wasbs")
_SYNONYMS = {"s3a": "s3", "s3n": "s3", "gcs": "gs"} | dict.fromkeys(AZURE_SCHEMES, "abfs")
_URL = re.compile(r"(?!file://)([a-zA-Z][\w+.-]*)://(?:([^/@]*)@)?([^/]*)(.*)", re.DOTALL)


@dataclass(frozen=True)
class ObjectUrl:
    """``s3://lake@bucket/key`` names the connection ``lake``, as in Airflow.

    Azure's own ``abfss://container@account.dfs.core.windows.net/key`` names none. The two never look alike,
    since a host has a dot and a container's name cannot.
    """

    scheme: str
    bucket: str
    # Empty, or from its first slash.
    path: str
    conn_id: str | None = None
    # Only in Azure's own form.
    host: str | None = None

    @classmethod
    def parse(cls, location: str) -> ObjectUrl | None:
        """None for a local path."""
        if not (found := _URL.fullmatch(location)):
            return None
        scheme, before, after, path = found.groups()
        if before and "." in after and scheme.lower() in AZURE_SCHEMES:
            return cls(scheme, before, path, host=after)
        # With a colon it is a login, which a message about an unknown connection would quote.
        return cls(scheme, after, path, conn_id=before if before and ":" not in before else None)

    @property
    def protocol(self) -> str:
        """One name for all the schemes of a store."""
        return _SYNONYMS.get(self.scheme.lower(), self.scheme.lower())

    @property
    def account(self) -> str | None:
        return self.host and self.host.partition(".")[0].lower()

    @property
    def key(self) -> str:
        """As fsspec takes it, with the bucket."""
        return self.bucket + self.path

    def of(self, key: str) -> str:
        """Another object of this store, spelt as this one is."""
        bucket, slash, path = key.partition("/")
        if self.host:
            return f"{self.scheme}://{bucket}@{self.host}{slash}{path}"
        return f"{self.scheme}://{self.conn_id}@{key}" if self.conn_id else f"{self.scheme}://{key}"
