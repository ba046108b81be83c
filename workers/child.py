"""The life of a forked worker: set the process up, run one attempt, report."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import threading
import time
from collections.abc import Mapping
from types import FrameType

import pyarrow as pa

from localmr.errors import is_engine_frame
from localmr.plan.meter import Meter
from localmr.workers import heap
from localmr.workers.assignment import Assignment, Outcome
from localmr.workers.attempt import Usage, completed, failure, perform
from localmr.workers.channel import Heartbeat, Sender
from localmr.workers.inheritance import Inheritance
from localmr.workers.logs import forward_logs
from localmr.workers.shuffle_client import ShuffleClient

_HEARTBEAT_SECONDS = 0.1


def tune_process() -> None:
    gc.freeze()
    heap.keep_freed_memory()
    pa.enable_signal_handlers(False)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def _capture_prints(descriptor: int) -> None:
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    sys.stdout = sys.stderr = open(  # noqa: SIM115
        2, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False
    )


def _in_new_call(thread: int) -> bool:
    """Is the thread in a call from the engine into job code, and not one seen before?"""
    frame: FrameType | None = sys._current_frames().get(thread)
    call = None
    while frame is not None and not is_engine_frame(frame):
        call, frame = frame, frame.f_back
    if call is None or call.f_trace_opcodes:
        return False
    # A mark that does nothing without a tracer. Keeping the frame would keep its files open.
    call.f_trace_opcodes = True
    return True


def _beat(sender: Sender, meter: Meter, usage: Usage, thread: int, budget: int) -> None:
    # Progress is read from outside, so the loops that run for each record pay nothing for it.
    last = None
    while True:
        time.sleep(_HEARTBEAT_SECONDS)
        if usage.sample() > budget:
            heap.give_back_freed_memory()
        now = meter.pulse()
        if now != last or _in_new_call(thread):
            records = meter.counters["MAP_INPUT_RECORDS"] + meter.counters["REDUCE_INPUT_RECORDS"]
            sender.send(Heartbeat(meter.current_phase, meter.fraction, records))
        last = now


def work(
    assignment: Assignment,
    channel: int,
    prints: int,
    servers: Mapping[int, int],
    inheritance: Inheritance,
) -> None:
    meter, usage, sender = Meter(), Usage(), Sender(channel)
    _capture_prints(prints)
    tune_process()
    logs = forward_logs(sender)
    watched = (sender, meter, usage, threading.get_ident(), assignment.stage.limits.memory)
    threading.Thread(target=_beat, args=watched, daemon=True).start()
    assignment.sabotage.arm(meter)
    try:
        inheritance.enter(assignment.attempt)
        outcome = Outcome(perform(assignment, ShuffleClient(servers).connect, meter))
        assignment.sabotage.strike()
        sender.send(inheritance.leave())
    except BaseException as error:
        outcome = failure(error, assignment, meter)
    logs.drain()
    with contextlib.suppress(OSError, ValueError):
        sys.stderr.flush()
    sender.send(completed(outcome, meter, usage))
