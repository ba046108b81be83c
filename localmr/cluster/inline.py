"""Runs the attempts one after another in this process, where a debugger can follow them."""

from __future__ import annotations

import os
from collections import deque
from contextlib import nullcontext
from pathlib import Path

from localmr.cluster.engine import Report
from localmr.errors import JobError
from localmr.plan.messages import Attempt
from localmr.plan.meter import Meter
from localmr.shuffle.frames import file_fetch
from localmr.workers.assignment import Assignment, Outcome
from localmr.workers.attempt import Usage, completed, failure, perform
from localmr.workers.stage import Stage


class InlineEngine:
    def __init__(self) -> None:
        self._queue: deque[Assignment] = deque()

    def staging(self, stage: Stage, folder: Path) -> nullcontext[None]:
        return nullcontext()

    def launch(self, assignment: Assignment) -> int:
        self._queue.append(assignment)
        return os.getpid()

    def kill(self, attempt: Attempt) -> None:
        self._queue = deque(queued for queued in self._queue if queued.attempt != attempt)

    def kill_server(self, node: int) -> None:
        pass

    def wait(self) -> list[Report]:
        assignment, meter, usage = self._queue.popleft(), Meter(), Usage()
        try:
            product = perform(assignment, lambda _, path: file_fetch(path), meter)
        except JobError:
            raise  # With its cause, for a post-mortem.
        except OSError as error:
            raise JobError(failure(error, assignment, meter).error) from error
        return [Report(assignment.attempt, completed(Outcome(product), meter, usage))]

    def close(self) -> None:
        pass
