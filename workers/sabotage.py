"""The faults that a worker inflicts on itself."""

from __future__ import annotations

import os
import signal
import time
from typing import NamedTuple

from localmr.plan.meter import Meter

_NAP_SECONDS = 0.05


class Sabotage(NamedTuple):
    action: str | None = None
    """Either "kill" or "hang": once half the input is taken, or else just before reporting."""
    slowdown: float = 1

    def strike(self) -> None:
        if self.action == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        while self.action == "hang":
            time.sleep(60)

    def arm(self, meter: Meter) -> None:
        def step(worked: float) -> None:
            if meter.fraction >= 0.5:
                self.strike()
            until = time.monotonic() + worked * (self.slowdown - 1)
            while (left := until - time.monotonic()) > 0:
                time.sleep(min(left, _NAP_SECONDS))
                meter.ticks += 1

        if self != Sabotage():
            meter.on_step = step
