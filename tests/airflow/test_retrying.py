"""A gate may skip its loads for good only when Airflow will not run it again."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from airflow.sdk.definitions.retry_policy import RetryAction, RetryDecision, RetryPolicy

from airflow_provider_drift.operators.skipping import is_final
from tests.support.tasks import TaskInstance


class Always(RetryPolicy):
    def __init__(self, action, **bounds):
        self.action, self.bounds = action, bounds

    def evaluate(self, exception, try_number, max_tries, context=None):
        return RetryDecision(RetryAction(self.action), **self.bounds)


FINAL_AT = [
    (None, [2]),
    (Always("broken"), [2]),
    (Always("default"), [2]),
    (Always("retry"), [2]),
    (Always("fail"), [1, 2]),
]
# Airflow 3.3 cannot reschedule by policy.
if hasattr(RetryAction, "RESCHEDULE"):
    FINAL_AT += [
        (Always("reschedule", max_reschedules=4), []),
        (Always("reschedule", max_reschedules=3), [2]),
        (Always("reschedule", reschedule_timeout=timedelta(hours=2)), []),
        (Always("reschedule", max_reschedules=4, reschedule_timeout=timedelta(minutes=59)), [2]),
    ]


@pytest.mark.parametrize(("policy", "final"), FINAL_AT)
def test_which_try_of_two_is_the_last_after_three_reschedules_in_an_hour(policy, final):
    def context(number):
        ti = TaskInstance(
            try_number=number, max_tries=1, first_rescheduled=datetime.now(UTC) - timedelta(hours=1)
        )
        return {"ti": ti, "task": SimpleNamespace(retry_policy=policy), "task_reschedule_count": 3}

    assert [number for number in (1, 2) if is_final(OSError(), context(number))] == final
