"""Shows what workers print and log, labelled by task."""

from __future__ import annotations

import logging

from localmr.system.terminal import printable, remark

_FORMAT = logging.Formatter("%(levelname)s %(name)s: %(message)s")
_LONGEST_LINE = 1 << 16


def _show(label: str, lines: list[str]) -> None:
    if lines:
        remark("\n".join(f"[{label}] {line}" for line in lines))


def show_record(label: str, record: logging.LogRecord) -> None:
    """Through the program's own handlers, if it has set any up."""
    root = logging.getLogger()
    if root.handlers:
        record.msg = f"[{label}] {record.msg}"
        texts = {name: text for name, text in vars(record).items() if type(text) is str}
        vars(record).update({name: printable(text) for name, text in texts.items()})
        root.callHandlers(record)
    else:
        _show(label, _FORMAT.format(record).split("\n"))


class Prints:
    def __init__(self, label: str) -> None:
        self._label = label
        self._unfinished = b""

    def feed(self, data: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        _show(self._label, [line.decode("utf-8", "replace").rstrip("\r") for line in lines])
        if len(self._unfinished) > _LONGEST_LINE:
            self.flush()

    def flush(self) -> None:
        if self._unfinished:
            self.feed(b"\n")
