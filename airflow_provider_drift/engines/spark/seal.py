"""Spark logs whole requests, so the work and its passwords go encrypted. The key goes as a setting."""

import uuid

from cryptography.fernet import Fernet


class Seal:
    def __init__(self) -> None:
        # Spark hands settings of this prefix to its tasks, and its UI hides those named "secret".
        self.setting, self.key = f"spark.drift.secret.{uuid.uuid4().hex}", Fernet.generate_key().decode()

    def around(self, content: bytes) -> bytes:
        return Fernet(self.key).encrypt(content)


def unsealed(content: bytes, key: str) -> bytes:
    return Fernet(key).decrypt(content)
