"""A gate may skip its loads for good only when Airflow will not run it again."""

from types import SimpleNamespace

import pytest
from airflow.sdk.definitions.retry_policy import RetryAction, RetryDecision, RetryPolicy

from airflow_provider_drift.operators.skipping import is_final


class Always(RetryPolicy):
    def __init__(self, action):
        self.action = action

    def evaluate(self, exception, try_number, max_tries, context=None):
        bound = {"max_reschedules": 3} if self.action == "reschedule" else {}
        return RetryDecision(RetryAction(self.action), **bound)


# Airflow 3.3 cannot reschedule by policy.
FINAL_AT = {"default": [2], "retry": [2], "fail": [1, 2], "reschedule": []}


@pytest.mark.parametrize(
    ("policy", "final"),
    [
        (None, [2]),
        (Always("broken"), [2]),
        *((Always(one.value), FINAL_AT[one.value]) for one in RetryAction),
    ],
)
def test_which_try_of_two_is_the_last(policy, final):
    def context(number):
        ti = SimpleNamespace(try_number=number, max_tries=1)
        return {"ti": ti, "task": SimpleNamespace(retry_policy=policy)}

    assert [number for number in (1, 2) if is_final(OSError(), context(number))] == final
