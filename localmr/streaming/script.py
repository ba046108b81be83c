"""Starts one command, and explains its failures."""

from __future__ import annotations

import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from localmr.errors import MAX_RECORD_BYTES, JobError, UserCodeError
from localmr.formats.lines import whole_lines
from localmr.plan.meter import Meter
from localmr.streaming.exchange import ErrorStream, Exchange
from localmr.streaming.shipping import shell_syntax


def _interpreter_problem(program: Path) -> str:
    with open(program, "rb") as file:
        first_line = file.readline(500)
    if not first_line.startswith(b"#!"):
        return "it has no #! line to name its interpreter"
    if first_line.endswith(b"\r\n"):
        return "its #! line ends in CRLF; save it with Unix line ends"
    return f"its interpreter is missing: {first_line.decode(errors='replace').strip()}"


@dataclass(frozen=True)
class Script:
    role: str
    command: list[str]
    folder: Path
    environment: Mapping[str, str]
    exit_status_matters: bool

    def __str__(self) -> str:
        return f"the {self.role} `{shlex.join(self.command)}`"

    def _program(self) -> Path:
        name = self.command[0]
        if (self.folder / name).is_file():
            return self.folder / name
        if "/" not in name and (found := shutil.which(name)):
            return Path(found)
        raise JobError(
            f"cannot start {self}: {name} is neither on the PATH nor shipped with -files "
            "(where a file goes by its base name)"
        )

    def _start(self, program: Path) -> subprocess.Popen[bytes]:
        def attempt(*prefix: str) -> subprocess.Popen[bytes]:
            pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            command = [*prefix, str(program), *self.command[1:]]
            return subprocess.Popen(command, 0, cwd=self.folder, env=self.environment, **pipes)

        try:
            return attempt()
        except PermissionError:
            cause = "it is not executable; chmod +x it, or ship it with -files"
        except FileNotFoundError:
            cause = _interpreter_problem(program)
        except OSError:
            return attempt("/bin/sh")  # As Java does with a script that has no #! line.
        raise JobError(f"cannot start {self}: {cause}")

    def run(
        self, inputs: Iterator[Any], meter: Meter, reading: Callable[[], str]
    ) -> Iterator[bytes]:
        """Its output, in chunks of whole lines. `reading` says what it was last sent."""
        program, errors = self._program(), ErrorStream(meter)
        with self._start(program) as process:
            exchange = Exchange(process, inputs, errors, meter)
            try:
                yield from whole_lines(exchange.output())
                status = process.wait()
            except OverflowError:
                raise JobError(f"{self} wrote a line over {MAX_RECORD_BYTES >> 20} MiB") from None
            finally:
                process.kill()
        if status and self.exit_status_matters:
            raise self._failure(program, status, reading(), errors)
        if exchange.broke_the_pipe():
            raise JobError(
                f"{self} ended without reading all its input, which breaks the pipe and fails the "
                "task in Hadoop. Have it read on to the end, as `sed -n 1,10p` does and `head` "
                "does not."
            )

    def _failure(self, program: Path, status: int, reading: str, errors: ErrorStream) -> JobError:
        how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        lines = [f"{self} {how} {reading}"]
        if word := shell_syntax(self.command):
            lines.append(
                f"The cause may be the shell syntax {word!r}: Hadoop runs commands with no shell, "
                "so that is passed on as an argument. Use a script, or sh -c '...'."
            )
        elif status == 127 and errors.tail and "env: " in errors.tail[-1]:
            lines.append(f"It could not start: {_interpreter_problem(program)}")
        elif program.suffix == ".py" and not program.read_bytes().startswith(b"#!"):
            lines.append(f"It ran as a shell script: {_interpreter_problem(program)}")
        if errors.tail:
            lines += ["The end of its standard error:", *(f"  {line}" for line in errors.tail)]
        return UserCodeError("\n".join(lines), f"status {status}" if status > 0 else None)
