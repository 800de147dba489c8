"""Serve the example DAGs, already run, from a throw-away Airflow on loopback. It needs no login.

Run from the checkout: python -m scripts.ui
"""

import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.airflow import running_airflow

EXAMPLES = Path(__file__).resolve().parents[1] / "dags_examples"


def run_examples(airflow):
    first = [
        airflow.trigger("approve_drift", batch="clean"),
        airflow.trigger("load_orders", batch="clean"),
        airflow.trigger("keep_rejects"),
        airflow.trigger("first_gate"),
    ]
    for run in first:
        run.wait()
    # This one files a proposal, and then waits for a person.
    airflow.trigger("approve_drift", batch="coupons")
    blocked = airflow.trigger("load_orders", batch="bad")
    blocked.wait()
    return blocked


def main():
    # The servers have process groups of their own, so only this process can stop them.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    print("Starting Airflow and running the examples. This takes about a minute.", flush=True)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory(prefix="drift-ui-") as home,
        running_airflow(home, EXAMPLES) as airflow,
    ):
        blocked, url = run_examples(airflow), airflow.env["AIRFLOW__API__BASE_URL"]
        print(f"\nOverview:       {url}/plugin/drift")
        print(f"A blocked run:  {url}/dags/{blocked.dag_id}/runs/{blocked.run_id}/plugin/drift-run")
        print("\nCtrl-C stops Airflow and deletes its data.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
