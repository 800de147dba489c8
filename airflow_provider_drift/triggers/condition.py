"""The trigger of every sensor."""

from __future__ import annotations

import asyncio
import contextvars
import json
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_provider_drift.provider import gate_settings

if TYPE_CHECKING:
    from airflow_provider_drift.sensors.conditions import Answer

# Not the loop's own few threads: the triggerer logs through those before it passes on any trigger's event.
CONCURRENT_LOOKS = 8
_threads = ThreadPoolExecutor(CONCURRENT_LOOKS, "drift-sensor")
# A worker may take five seconds to report the end of a task that deferred. The scheduler fails a task that
# was woken sooner, taking that report for the end of its second part.
LEAST_FIRST_PAUSE_SECONDS = 10


class ConditionTrigger(BaseTrigger):
    """Look at a condition, and wake its sensor when there may be no more reason to wait.

    :param condition: as JSON text, which Airflow's serialiser leaves alone.
    :param poke_interval: seconds before each look. The sensor has just had the first.
    """

    def __init__(self, condition: str, poke_interval: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.condition = condition
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        path = f"{type(self).__module__}.{type(self).__qualname__}"
        return path, {"condition": self.condition, "poke_interval": self.poke_interval}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        cancel = threading.Event()
        try:
            await self._wait(cancel)
        except Exception as error:
            # The sensor meets the error itself, unless only this machine has it. Its text may hold a secret.
            self.log.warning("The look failed with %s. The sensor looks for itself.", type(error).__name__)
        finally:
            # Cancelling the coroutine does not stop its thread.
            cancel.set()
        yield TriggerEvent("look")  # type: ignore[no-untyped-call]

    async def _wait(self, cancel: threading.Event) -> None:
        # The context tells Airflow for which task a connection is looked up.
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        await asyncio.sleep(max(self.poke_interval, LEAST_FIRST_PAUSE_SECONDS))
        while True:
            answer = await loop.run_in_executor(_threads, context.run, self._look, cancel)
            if answer["status"] != "waiting":
                self.log.info("Waking the sensor. %s", answer["message"])
                return
            self.log.info("Waiting. %s", answer["message"])
            await asyncio.sleep(self.poke_interval)

    def _look(self, cancel: threading.Event) -> Answer:
        # These imports too would hold up the event loop.
        from airflow_provider_drift.gate.options import Options
        from airflow_provider_drift.gate.serialize import Deserializer
        from airflow_provider_drift.sensors.conditions import look

        return look(
            Deserializer().value(json.loads(self.condition)), Options(cancel=cancel, **gate_settings())
        )
