"""Sends a worker's log records to the driver."""

from __future__ import annotations

import contextlib
import logging
import multiprocessing
import multiprocessing.queues
import multiprocessing.synchronize
import os
import sys
from typing import Any, NamedTuple

from multiprocessing_logging import MultiProcessingHandler

from localmr.workers.channel import Sender

_PLAIN = (str, int, float, bool, type(None))
_LOGGER_FIELD = "localmr_logger"


def _flattened(record: logging.LogRecord) -> logging.LogRecord:
    """The record with nothing in it that could fail to pickle."""
    fields: dict[str, Any] = {**vars(record), "msg": record.getMessage()}
    if record.exc_info and not record.exc_text:
        fields["exc_text"] = logging.Formatter().formatException(record.exc_info)
    fields.update(args=None, exc_info=None)
    return logging.makeLogRecord(
        {name: value if type(value) in _PLAIN else str(value) for name, value in fields.items()}
    )


class _ToDriver(logging.Handler):
    def __init__(self, sender: Sender) -> None:
        super().__init__()
        self._sender = sender

    def emit(self, record: logging.LogRecord) -> None:
        self._sender.send(record)


class WorkerLogs:
    """The worker's own records go out at once, so they survive its being killed.

    Only processes that job code forks use a queue, which is private to this worker: a process
    killed while it writes to a shared queue leaves it locked for all the others.
    """

    def __init__(self, sender: Sender) -> None:
        self._to_driver, self._worker = _ToDriver(sender), os.getpid()
        self._queue: MultiProcessingHandler | None = None
        os.register_at_fork(before=self._open_queue)

    def _open_queue(self) -> None:
        if self._queue is None and os.getpid() == self._worker:
            with contextlib.suppress(OSError):  # Its locks need a writable /dev/shm.
                self._queue = MultiProcessingHandler("localmr-logs", self._to_driver)

    def send(self, record: logging.LogRecord) -> None:
        if os.getpid() == self._worker:
            self._to_driver.emit(record)
        elif self._queue is not None:
            self._queue.emit(record)
        else:
            print(logging.Formatter(logging.BASIC_FORMAT).format(record), file=sys.stderr)

    def drain(self) -> None:
        if self._queue is not None:
            self._queue.close()


class _Forwarder(logging.Handler):
    """Stands in for the handlers of one of the driver's loggers; of the root, without a name."""

    def __init__(self, logs: WorkerLogs, logger: str | None) -> None:
        super().__init__()
        self._logs, self._logger = logs, logger

    def emit(self, record: logging.LogRecord) -> None:
        try:
            flat = _flattened(record)
            if self._logger is not None:
                setattr(flat, _LOGGER_FIELD, self._logger)
            self._logs.send(flat)
        except Exception:
            self.handleError(record)


def handled_by_named_logger(record: logging.LogRecord) -> bool:
    """In the driver. False if the record is for the root's handlers."""
    if (name := vars(record).pop(_LOGGER_FIELD, None)) is None:
        return False
    for handler in logging.getLogger(name).handlers:
        if record.levelno >= handler.level:
            handler.handle(record)
    return True


def _named_loggers() -> dict[str, logging.Logger]:
    known = list(logging.root.manager.loggerDict.items())
    return {name: logger for name, logger in known if isinstance(logger, logging.Logger)}


def _has_handlers(logger: logging.Logger) -> bool:
    return any(type(handler) is not logging.NullHandler for handler in logger.handlers)


class LogSettings(NamedTuple):
    """For a worker that is no fork of the driver."""

    loggers: dict[str, tuple[int, bool, bool, bool]]
    disabled_up_to: int

    @classmethod
    def current(cls) -> LogSettings:
        loggers = {
            name: (logger.level, logger.propagate, logger.disabled, _has_handlers(logger))
            for name, logger in {**_named_loggers(), "": logging.root}.items()
        }
        return cls(loggers, logging.root.manager.disable)

    def apply(self) -> None:
        for name, (level, propagate, disabled, has_handlers) in self.loggers.items():
            logger = logging.getLogger(name)
            logger.level, logger.propagate, logger.disabled = level, propagate, disabled
            if has_handlers:  # A mark for `forward_logs`.
                logger.handlers[:] = [logging.StreamHandler()]
        logging.disable(self.disabled_up_to)


def forward_logs(sender: Sender) -> WorkerLogs:
    multiprocessing.set_start_method("fork", force=True)
    root, logs = logging.getLogger(), WorkerLogs(sender)
    if not root.handlers and root.level == logging.WARNING:
        root.setLevel(logging.INFO)
    root.handlers[:] = [_Forwarder(logs, None)]
    for name, logger in _named_loggers().items():
        if _has_handlers(logger):
            logger.handlers[:] = [_Forwarder(logs, name)]
    return logs
