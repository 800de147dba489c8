"""The trigger of every sensor."""

from __future__ import annotations

import asyncio
import json
import threading
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

if TYPE_CHECKING:
    from airflow_provider_drift.gate.watching import Answer


class ConditionTrigger(BaseTrigger):
    """Look at a condition until it is met or cannot be.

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
            while True:
                await asyncio.sleep(self.poke_interval)
                answer = await asyncio.to_thread(self._look, cancel)
                if answer["status"] != "waiting":
                    break
                self.log.info("Waiting. %s", answer["message"])
        finally:
            # Cancelling the coroutine does not stop its thread.
            cancel.set()
        yield TriggerEvent(json.dumps(answer))  # type: ignore[no-untyped-call]

    def _look(self, cancel: threading.Event) -> Answer:
        # These imports too would hold up the event loop.
        from airflow_provider_drift.gate.plain import Reader
        from airflow_provider_drift.gate.watching import look

        return look(Reader().value(json.loads(self.condition)), cancel)
