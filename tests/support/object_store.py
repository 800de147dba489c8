"""moto's S3 server on loopback, with a record of what it sent and a way to disturb it."""

import json
import logging
import os
import threading
import uuid
from contextlib import contextmanager

import boto3
import pytest
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from tests.support.gates import write

SECRET = "dummy/s3cret+key"
# No client may look for credentials or settings anywhere but in its connection.
ISOLATION = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": "127.0.0.1",
    "no_proxy": "127.0.0.1",
}


class Store:
    """One bucket, known to Airflow as ``conn_id``."""

    def __init__(self, folder):
        self._folder, self._moto = folder, DomainDispatcherApplication(create_backend_app)
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self._server.port}"
        self.bucket, self.conn_id = f"b{uuid.uuid4().hex}", f"s3_{uuid.uuid4().hex}"
        # The size of each reply with an object's content.
        self.sent = []
        # Called with the key before each such reply. It may return a status to send instead.
        self.before_get = lambda key: None
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id="dummy",
            aws_secret_access_key=SECRET,
        )
        self.client.create_bucket(Bucket=self.bucket)

    def _serve(self, environ, start_response):
        key = environ["PATH_INFO"].lstrip("/").partition("/")[2]
        is_content = environ["REQUEST_METHOD"] == "GET" and key
        if is_content and isinstance(status := self.before_get(key), str):
            start_response(status, [("Content-Length", "0")])
            return []
        body = b"".join(self._moto(environ, start_response))
        self.sent += [len(body)] if is_content else []
        return [body]

    @property
    def connection_json(self):
        extra = {
            "endpoint_url": self.endpoint,
            "region_name": "us-east-1",
            "config_kwargs": {"retries": {"total_max_attempts": 1}},
        }
        return json.dumps({"conn_type": "aws", "login": "dummy", "password": SECRET, "extra": extra})

    def url(self, key):
        return f"s3://{self.bucket}/{key}"

    def put(self, key, content):
        draft = write(self._folder / "drafts" / f"draft{os.path.splitext(key)[1]}", content)
        self.client.put_object(Bucket=self.bucket, Key=key, Body=draft.read_bytes())
        return self.url(key)

    def get(self, key):
        return self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


@contextmanager
def running_store(folder):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ISOLATION.items():
            patch.setenv(name, value)
        store = Store(folder)
        patch.setenv(f"AIRFLOW_CONN_{store.conn_id.upper()}", store.connection_json)
        try:
            yield store
        finally:
            store.stop()


@pytest.fixture
def s3(tmp_path):
    with running_store(tmp_path) as store:
        yield store
