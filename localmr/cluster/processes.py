"""The default engine: a forked process for each attempt, and a shuffle server for each node."""

from __future__ import annotations

import contextlib
import logging
import os
import selectors
import signal
import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from localmr.cluster.activity import Activity
from localmr.cluster.engine import Report
from localmr.cluster.forks import Children, Suspension
from localmr.cluster.task_output import Prints, show_record
from localmr.plan.messages import Attempt, NodeLost
from localmr.system import descriptors
from localmr.system.native_threads import fork_hazards, shows_deadlocks, waits_for_ever
from localmr.workers import child, shuffle_server
from localmr.workers.assignment import Assignment, Outcome
from localmr.workers.channel import Heartbeat, Receiver
from localmr.workers.inheritance import Inheritance, Used
from localmr.workers.logs import handled_by_named_logger
from localmr.workers.stage import Stage

if TYPE_CHECKING:
    from localmr.cluster.fork_server import ForkServer

_TICK_SECONDS = 0.05
_READ_BYTES = 1 << 16
_WRITTEN = "written"
_SAFE_IN_FORKS = {"numpy", "pandas", "pyarrow"}
_DEADLOCK_SECONDS = 3
_LIKELY_DEADLOCK_SECONDS = 500
"""Where the system does not show what a worker waits for."""


@dataclass
class _Worker:
    pid: int
    channel: int
    prints_pipe: int
    receiver: Receiver
    prints: Prints
    activity: Activity
    heartbeat: Heartbeat
    """The latest."""


@dataclass
class _Server:
    pid: int
    socket: int
    lifeline: int
    """A pipe that ends when the server does."""


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"its process exited with status {status} before it had finished"
    hint = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    name = {number.value: number.name for number in signal.Signals}.get(-status, -status)
    return f"its process was killed by {name}{hint}"


class ProcessEngine:
    def __init__(self, busy_is_progress: bool = False) -> None:
        self._busy_is_progress = busy_is_progress
        self._children = Children()
        self._fork_server: ForkServer | None = None
        self._clean_start: ForkServer | None = None
        """The fork server, if this stage's workers come from it."""
        self._start_afresh: Callable[[], None] | None = None
        """Set while workers are forked beside thread pools that the job was not seen to use."""
        self._deadlock: str | None = None
        """What to say of a deadlock, if this stage's workers are forked in spite of that risk."""
        self._inheritance: Inheritance | None = None
        self._selector = selectors.PollSelector()
        self._workers: dict[Attempt, _Worker] = {}
        self._servers: dict[int, _Server] = {}
        self._reports: list[Report | NodeLost] = []
        self._suspension = Suspension(lambda: [worker.pid for worker in self._workers.values()])

    @contextlib.contextmanager
    def staging(self, stage: Stage, folder: Path) -> Iterator[None]:
        """Around all of a stage's attempts. `folder` is for what the workers are sent, and what
        they write to the driver's files."""
        self._inheritance = inheritance = Inheritance(stage, folder / _WRITTEN)
        self._clean_start = self._deadlock = self._start_afresh = None
        if hazards := fork_hazards():
            self._start_afresh = partial(self._load_afresh, stage, folder, hazards)
            # A fork is the truer copy of the driver, and safe if the job leaves the pools alone.
            if not shows_deadlocks() or inheritance.packages - _SAFE_IN_FORKS:
                self._start_afresh()
        yield
        self._inheritance = None
        inheritance.settle(forked=self._clean_start is None)

    def _load_afresh(self, stage: Stage, folder: Path, hazards: set[str]) -> None:
        """From now on, workers come from the fork server if the job can be sent to it."""
        from localmr.cluster.fork_server import ForkServer

        self._start_afresh = None
        self._fork_server = self._fork_server or ForkServer(self._children)
        obstacle = self._fork_server.load(stage, folder / "package", folder / _WRITTEN)
        if obstacle is None:
            self._clean_start = self._fork_server
            return
        libraries = ", ".join(sorted({name.partition(".")[0] for name in hazards}))
        self._deadlock = (
            f"is deadlocked. This program has used the threads of {libraries}, which a forked "
            f"worker lacks, and the job could not be sent to a fresh process: {obstacle}. Mend "
            "that (a class's setup() can do such things), or run the job before the library is "
            "first used."
        )

    def _listen(self, descriptor: int, on_readable: Callable[[], object]) -> None:
        os.set_blocking(descriptor, False)
        self._selector.register(descriptor, selectors.EVENT_READ, on_readable)

    def _forget(self, descriptor: int) -> None:
        with contextlib.suppress(KeyError):
            self._selector.unregister(descriptor)
        descriptors.close(descriptor)

    def _server_socket(self, node: int) -> int:
        if node not in self._servers:
            ours, theirs = descriptors.socket_pair(socket.SOCK_DGRAM)
            lifeline, held = descriptors.pipe()
            try:
                pid = self._children.start(partial(shuffle_server.serve, theirs), [theirs, held])
            finally:
                descriptors.close(theirs, held)
            self._servers[node] = _Server(pid, ours, lifeline)
            self._listen(lifeline, partial(self._server_died, node))
        return self._servers[node].socket

    def _server_died(self, node: int) -> None:
        self.kill_server(node)
        self._reports.append(NodeLost(node))

    def kill_server(self, node: int) -> None:
        if server := self._servers.pop(node, None):
            self._children.end(server.pid)
            self._forget(server.lifeline)
            descriptors.close(server.socket)

    def _start(
        self, assignment: Assignment, channel: int, prints: int, servers: dict[int, int]
    ) -> int:
        if self._clean_start:
            return self._clean_start.start(assignment, channel, prints, servers)
        self._inheritance = self._inheritance or Inheritance(assignment.stage, None)
        self._inheritance.flush()
        work = partial(child.work, assignment, channel, prints, servers, self._inheritance)
        return self._children.start(work, [channel, prints, *servers.values()])

    def launch(self, assignment: Assignment) -> int:
        attempt = assignment.attempt
        if assignment.stage.reduces:
            self._server_socket(assignment.node)
        nodes = {output.node for output in assignment.map_outputs}
        servers = {node: self._server_socket(node) for node in nodes}
        (channel, their_channel), (prints, their_prints) = descriptors.pipe(), descriptors.pipe()
        try:
            pid = self._start(assignment, their_channel, their_prints, servers)
        except BaseException:
            descriptors.close(channel, prints)
            raise
        finally:
            descriptors.close(their_channel, their_prints)
        worker = _Worker(
            pid,
            channel,
            prints,
            Receiver(),
            Prints(str(attempt)),
            Activity(pid),
            Heartbeat("start", 0.0, 0),
        )
        self._workers[attempt] = worker
        self._listen(prints, partial(self._read_prints, worker))
        self._listen(channel, partial(self._read_channel, attempt))
        return pid

    def _read_prints(self, worker: _Worker) -> None:
        if data := os.read(worker.prints_pipe, _READ_BYTES):
            worker.prints.feed(data)
        else:
            self._selector.unregister(worker.prints_pipe)

    def _read_channel(self, attempt: Attempt) -> None:
        worker = self._workers[attempt]
        data = os.read(worker.channel, _READ_BYTES)
        if not data:
            # Success is a message, never an exit status: job code can call os._exit(0).
            outcome = Outcome(error=_cause_of_death(self._end(attempt)))
            self._reports.append(Report(attempt, outcome))
        for message in worker.receiver.feed(data):
            if isinstance(message, logging.LogRecord):
                if not handled_by_named_logger(message):
                    show_record(str(attempt), message)
                continue
            if isinstance(message, Used):
                if self._inheritance and (clash := self._inheritance.note(attempt, message)):
                    self._give_up(attempt, clash)
                    return
                continue
            self._reports.append(Report(attempt, message))
            if isinstance(message, Outcome):
                self._end(attempt)
                return
            worker.heartbeat = message
            worker.activity.note_progress()

    def _give_up(self, attempt: Attempt, reason: str) -> None:
        self._end(attempt)
        self._reports.append(Report(attempt, Outcome(error=reason, fatal=True)))

    def _is_deadlocked(self, worker: _Worker) -> bool:
        idle = worker.activity.idle_seconds
        if idle < _DEADLOCK_SECONDS or worker.activity.has_children:
            return False
        stuck = waits_for_ever(worker.pid)
        return (
            self._busy_is_progress and idle > _LIKELY_DEADLOCK_SECONDS if stuck is None else stuck
        )

    def _look_at_silent_workers(self) -> None:
        for attempt, worker in list(self._workers.items()):
            busy = worker.activity.look()
            if busy and self._busy_is_progress:
                self._reports.append(Report(attempt, worker.heartbeat))
            elif busy is False and self._deadlock and self._is_deadlocked(worker):
                self._give_up(attempt, f"{attempt.task} {self._deadlock}")
            elif busy is False and self._start_afresh and self._is_deadlocked(worker):
                for forked in list(self._workers):
                    self._end(forked)
                    outcome = Outcome(error="a fork waited for a thread that only the driver has")
                    self._reports.append(Report(forked, outcome))
                self._start_afresh()
                return

    def _end(self, attempt: Attempt) -> int:
        worker = self._workers.pop(attempt)
        status = (self._clean_start or self._children).end(worker.pid)
        try:
            with contextlib.suppress(BlockingIOError):
                worker.prints.feed(os.read(worker.prints_pipe, 16 * _READ_BYTES))
            worker.prints.flush()
        finally:
            self._forget(worker.prints_pipe)
            self._forget(worker.channel)
        return status

    def kill(self, attempt: Attempt) -> None:
        if attempt in self._workers:
            self._end(attempt)

    def wait(self) -> list[Report | NodeLost]:
        for key, _ in self._selector.select(_TICK_SECONDS):
            if self._selector.get_map().get(key.fd) is key:
                key.data()
        if self._suspension.carry_out():  # The time spent stopped is nobody's fault.
            for attempt, worker in self._workers.items():
                worker.activity.note_progress()
                self._reports.append(Report(attempt, worker.heartbeat))
        self._look_at_silent_workers()
        reports, self._reports = self._reports, []
        return reports

    def close(self) -> None:
        try:
            for attempt in list(self._workers):
                self.kill(attempt)
            for node in list(self._servers):
                self.kill_server(node)
            if self._fork_server:
                self._fork_server.close()
        finally:
            self._children.close()
            self._suspension.close()
