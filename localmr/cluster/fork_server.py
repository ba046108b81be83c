"""Starts workers from a fresh interpreter, where forking the driver is unsafe.

The server imports localmr once for the run. For each stage it forks a host, which loads as much of
the job as it can without starting a thread pool itself, and then forks that stage's workers.
"""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import os
import socket
import subprocess
import sys
import traceback
from collections.abc import Mapping
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from localmr.cluster.forks import Children, kill_group
from localmr.cluster.stage_package import StagePackage, StagePacker
from localmr.errors import JobError
from localmr.system import descriptors
from localmr.system.native_threads import fork_hazards
from localmr.workers import child
from localmr.workers.assignment import Assignment
from localmr.workers.inheritance import Inheritance
from localmr.workers.stage import Stage

_START, _END, _NEXT_STAGE = "start", "end", "next stage"
_JOB, _LIBRARIES, _NOTHING = range(3)
"""How much a host loads. Each worker loads the rest."""
_HAS_THREADS, _STAGE_OVER = 3, 4
"""A host's exit statuses."""
_BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from localmr.cluster.fork_server import serve; serve(int(sys.argv[1]))"
)


def _execute(descriptor: int) -> NoReturn:
    if getattr(sys, "frozen", False):  # The executable is the user's program, and no Python.
        os._exit(1)
    os.set_inheritable(descriptor, True)
    os.dup2(1, 2)  # The driver has shown what importing the job prints.
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    path = [*map(str, sys.path), str(Path(__file__).parents[2])]
    os.execv(sys.executable, [sys.executable, *flags, "-c", _BOOT, str(descriptor), *path])


class ForkServer:
    """The driver's end."""

    def __init__(self, children: Children) -> None:
        self._children, self._packer = children, StagePacker()
        self._descriptor, theirs = descriptors.socket_pair(socket.SOCK_STREAM)
        try:
            self._pid = children.start(partial(_execute, theirs), [theirs])
        finally:
            descriptors.close(theirs)
        self._connection: Connection[Any, Any] = Connection(self._descriptor)
        self._hosting = False
        self._answered = True

    def _ask(self, request: Any, given: tuple[int, ...] = ()) -> Any:
        self._answered = False
        try:
            self._connection.send(request)
            with descriptors.as_socket(self._descriptor) as carrier:
                for descriptor in given:
                    socket.send_fds(carrier, [b"\0"], [descriptor])
            answer = self._connection.recv()
        except (OSError, EOFError):
            raise JobError("the process that starts the workers has died") from None
        self._answered = True
        return answer

    def load(self, stage: Stage, folder: Path, aside: Path) -> str | None:
        """Returns why the stage cannot be run from here, if it cannot."""
        try:
            package = self._packer.pack(stage, folder)
            if self._hosting:
                self._ask((_NEXT_STAGE,))
            self._hosting = False
            obstacle: str | None = self._ask((package, aside))
        except Exception as error:
            return str(error)
        self._hosting = obstacle is None
        return obstacle

    def start(
        self, assignment: Assignment, channel: int, prints: int, servers: Mapping[int, int]
    ) -> int:
        bare = dataclasses.replace(assignment, stage=None)  # type: ignore[arg-type]
        return int(self._ask((_START, bare, list(servers)), (channel, prints, *servers.values())))

    def end(self, pid: int) -> int:
        """As `Children.end`."""
        kill_group(pid)
        with contextlib.suppress(JobError):
            if self._answered:
                return int(self._ask((_END, pid)))
        return 1

    def close(self) -> None:
        if self._hosting:
            with contextlib.suppress(JobError):
                if self._answered:  # So that the server reaps its host.
                    self._ask((_NEXT_STAGE,))
        self._children.end(self._pid)
        self._connection._handle = None  # type: ignore[attr-defined]
        descriptors.close(self._descriptor)


class _Host:
    def __init__(self, package: StagePackage, aside: Path) -> None:
        self._package, self._aside = package, aside
        self._resources = contextlib.ExitStack()
        self._job: tuple[Stage, Inheritance] | None = None

    def job(self) -> tuple[Stage, Inheritance]:
        if self._job is None:
            stage = self._package.load(self._resources)
            self._job = stage, Inheritance(stage, self._aside)
        return self._job

    def load(self, amount: int) -> None:
        self._package.settings.apply()
        if amount == _JOB:
            self.job()
        for name in self._package.libraries if amount == _LIBRARIES else ():
            with contextlib.suppress(ImportError):
                importlib.import_module(name)

    def _work(self, bare: Assignment, nodes: list[int], given: list[int]) -> None:
        stage, inheritance = self.job()
        channel, prints, *servers = given
        assignment = dataclasses.replace(bare, stage=stage)
        child.work(assignment, channel, prints, dict(zip(nodes, servers, strict=True)), inheritance)

    def serve(self, connection: Connection[Any, Any], children: Children) -> None:
        connection.send(None)
        while (request := connection.recv())[0] != _NEXT_STAGE:
            if request[0] == _END:
                connection.send(children.end(request[1]))
                continue
            _, bare, nodes = request
            with descriptors.as_socket(connection.fileno()) as carrier:
                given = [descriptors.receive(carrier) for _ in range(2 + len(nodes))]
            connection.send(children.start(partial(self._work, bare, nodes, given), given))
            descriptors.close(*given)


def _host(connection: Connection[Any, Any], host: _Host, amount: int) -> int:
    """Returns the host's exit status."""
    try:
        host.load(amount)
    except BaseException as error:
        connection.send(traceback.format_exception_only(error)[-1].strip())
        return 0
    with contextlib.closing(Children()) as children:
        if amount != _NOTHING and fork_hazards():
            return _HAS_THREADS
        host.serve(connection, children)
    return _STAGE_OVER


def serve(descriptor: int) -> None:
    descriptors.adopt(descriptor)
    connection: Connection[Any, Any] = Connection(descriptor)
    while True:
        package, aside = connection.recv()
        for amount in (_JOB, _LIBRARIES, _NOTHING):
            if not (pid := descriptors.fork([descriptor])):
                status = 1
                try:
                    status = _host(connection, _Host(package, aside), amount)
                finally:
                    os._exit(status)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            if status != _HAS_THREADS:
                break
        if status == _STAGE_OVER:
            connection.send(None)
        elif status:
            return
