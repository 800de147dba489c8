"""A gate over 2,000 small objects at 20 ms of latency, against a loop that fetches them one by one.

The store is a few lines of aiohttp on loopback, because moto's own work would be most of the time.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import socket
import statistics
import time

import boto3
from aiohttp import web

from airflow_provider_drift import DatatypeValidation, Files, run_checks

PAGE = 1000


def serve(listener, count, latency):
    records = ({"id": "seven" if number == 7 else number} for number in range(count))
    objects = {f"in/{number:06}.json": json.dumps(record).encode() for number, record in enumerate(records)}

    async def answer(request):
        await asyncio.sleep(latency)
        if key := request.path.strip("/").partition("/")[2]:
            if key not in objects:
                return web.Response(status=404)
            return web.Response(body=objects[key], headers={"ETag": '"1"'})
        keys = [key for key in objects if key.startswith(request.query.get("prefix", ""))]
        start = int(request.query.get("continuation-token", 0))
        end = start + int(request.query.get("max-keys", PAGE))
        entries = "".join(
            f'<Contents><Key>{key}</Key><Size>{len(objects[key])}</Size><ETag>"1"</ETag></Contents>'
            for key in keys[start:end]
        )
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{end}</NextContinuationToken>"
        return web.Response(text=f"<ListBucketResult>{entries}{more * (end < len(keys))}</ListBucketResult>")

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    web.run_app(app, sock=listener, print=None, access_log=None)


def loop(client):
    faults = 0
    for page in client.get_paginator("list_objects_v2").paginate(Bucket="lake", Prefix="in/"):
        for entry in page["Contents"]:
            record = json.load(client.get_object(Bucket="lake", Key=entry["Key"])["Body"])
            faults += not isinstance(record["id"], int)
    return faults


def gate(path):
    objects = Files(path, conn_id="lake", contract={"id": "bigint not null"})
    return sum(issue.count for issue in run_checks([DatatypeValidation(objects)]).issues)


def timed(work, argument):
    started = time.perf_counter()
    assert work(argument) == 1, "the planted fault was not the one finding"
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=2000)
    parser.add_argument("--latency", type=float, default=0.02, help="in seconds")
    options = parser.parse_args()
    listener = socket.create_server(("127.0.0.1", 0))
    endpoint = f"http://127.0.0.1:{listener.getsockname()[1]}"
    server = multiprocessing.Process(target=serve, args=(listener, options.objects, options.latency))
    server.start()
    extra = {"endpoint_url": endpoint, "region_name": "us-east-1"}
    os.environ["AWS_EC2_METADATA_DISABLED"], os.environ["no_proxy"] = "true", "127.0.0.1"
    os.environ["AIRFLOW_CONN_LAKE"] = json.dumps(
        {"conn_type": "aws", "login": "dummy", "password": "dummy", "extra": extra}
    )
    try:
        client = boto3.client("s3", aws_access_key_id="dummy", aws_secret_access_key="dummy", **extra)
        # Neither side is timed while it imports and makes its client.
        timed(gate, "s3://lake/in/000007.json")
        cpu = time.process_time()
        ours = statistics.median(timed(gate, "s3://lake/in") for _ in range(3))
        print(f"gate {ours:.2f} s, {(time.process_time() - cpu) / 3:.2f} s of processor time", flush=True)
        theirs = timed(loop, client)
        print(f"loop {theirs:.2f} s, {theirs / ours:.1f} times as long")
    finally:
        server.terminate()
        server.join()


if __name__ == "__main__":
    main()
