"""Finds the job and the input that a command line names."""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from localmr.errors import JobError, UsageError, user_traceback
from localmr.examples import SAMPLES, example_names
from localmr.job import Pipeline
from localmr.system.terminal import prints_aside, remark


class Loaded(NamedTuple):
    job: Pipeline
    input: Any
    is_sample: bool


def add_job_arguments(parser: argparse.ArgumentParser, default: str = "smog") -> None:
    parser.add_argument(
        "job",
        nargs="?",
        metavar="JOB",
        help=f"an example's name, file.py[:name] or module:name (default: {default}; name: job)",
    )
    parser.add_argument("strays", nargs="*", help=argparse.SUPPRESS)
    parser.set_defaults(default_job=default)
    parser.add_argument(
        "-i",
        "--input",
        action="extend",
        nargs="+",
        metavar="PATH",
        help="a file, folder or glob; - for standard input; LABEL=PATH in a join. "
        "An example without input reads its own sample",
    )


def _import_file(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.absolute().parent))
    name = path.stem
    if "." in name or name in sys.modules or name in sys.stdlib_module_names:
        name = "localmr_job"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import(target: str) -> ModuleType:
    examples = example_names()
    is_file = target.endswith(".py")
    if is_file and not Path(target).is_file():
        raise UsageError(f"the job file {target} does not exist")
    try:
        if target in examples:
            return importlib.import_module(f"localmr.examples.{target.replace('-', '_')}")
        if is_file:
            return _import_file(Path(target))
        if not all(map(str.isidentifier, target.split("."))):
            raise ModuleNotFoundError(name=target)
        sys.path.insert(0, "")
        return importlib.import_module(target)
    except SystemExit as error:
        raise UsageError(
            f"cannot load {target}: it exits while it is imported. Put what only a script should "
            f'do under `if __name__ == "__main__":`\n{_loading_traceback(error)}'
        ) from None
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{target}.".startswith(f"{error.name}."):
            raise UsageError(
                f"there is no job {target!r}. Give file.py[:name], module:name, or one of the "
                f"examples: {', '.join(examples)}. Input goes after -i."
            ) from None
        raise UsageError(f"cannot load {target}\n{_loading_traceback(error)}") from None


def _loading_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    ours = (str(Path(__file__).parents[1]), "<frozen", str(Path(importlib.__file__).parent))
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    return "".join(report.format()).rstrip()


def _job_named(arguments: argparse.Namespace) -> str:
    """Never lets an example stand in for the user's own job unremarked."""
    job: str | None = arguments.job
    if arguments.strays:
        raise UsageError(f"the input goes after -i: {job} -i {' '.join(arguments.strays)}")
    if job is None:
        for path in arguments.input or ():
            if path.partition(":")[0].endswith(".py"):
                raise UsageError(f"-i took {path} for input; name the job first: {path} -i PATH")
        job = arguments.default_job
        if arguments.input and not getattr(arguments, "quiet", False):
            remark(f"No job was named, so this is the example {job}.")
    elif job in example_names() and Path(f"{job}.py").exists():
        remark(f"This is the example {job}. For your own file, write {job}.py")
    return job


@contextmanager
def loaded(arguments: argparse.Namespace) -> Iterator[Loaded]:
    """Inside the block, the job's code can neither print a row nor end the command as a success."""
    with prints_aside():
        try:
            yield _load(arguments)
        except SystemExit as error:
            if error.code:
                raise
            raise JobError(f"the job's code exited\n{user_traceback(error)}") from None


def _load(arguments: argparse.Namespace) -> Loaded:
    named = _job_named(arguments)
    target, _, name = named.partition(":")
    module = _import(target)
    job = getattr(module, name or "job", None)
    if not isinstance(job, Pipeline):
        jobs = [
            f"{target}:{key}" for key, value in vars(module).items() if isinstance(value, Pipeline)
        ]
        hint = f"try {' or '.join(jobs)}" if jobs else "it needs `job = Job(mapper, reducer)`"
        raise UsageError(f"{target} has no Job named {name or 'job'!r}; {hint}")
    job.name = job.name or named
    labels = [label for label in job.jobs[0].program.mappers if label is not None]
    if arguments.input:
        return Loaded(job, _labelled(arguments.input) if labels else arguments.input, False)
    if target not in example_names():
        raise UsageError("name the input with -i PATH, or -i - for standard input")
    sample = SAMPLES / module.SAMPLE
    return Loaded(job, {label: sample / f"{label}.*" for label in labels} or sample, True)


def _labelled(inputs: list[str]) -> dict[str, list[str]]:
    labelled: dict[str, list[str]] = {}
    for entry in inputs:
        label, has_label, path = entry.partition("=")
        if not has_label:
            raise UsageError(f"the job is a join, so say whose input {entry} is: -i LABEL={entry}")
        labelled.setdefault(label, []).append(path)
    return labelled
