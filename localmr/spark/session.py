"""Finds the running Spark, or starts one."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from localmr.errors import JobError, UsageError
from localmr.plan.options import Options, flag_of

_MEANINGLESS = {
    "fault": "it acts on localmr's own workers",
    "nodes": "Spark's executors are the nodes",
    "workers": "Spark decides how many tasks run at once; try --master 'local[N]'",
    "keep_spills": "the spills are on the executors",
}
_SETTINGS = {
    "master": "spark.master",
    "max_attempts": "spark.task.maxFailures",
    "speculate": "spark.speculation",
}
_THIS_MACHINE = re.compile(r"local(-cluster)?(\[.*\])?|spark://(localhost|127\.[\d.]+):\d+")
_LOOPBACK = "127.0.0.1"


def _given(options: Options, names: Mapping[str, str]) -> dict[str, Any]:
    values = {name: getattr(options, name) for name in names}
    return {name: value for name, value in values.items() if value != getattr(Options, name)}


def _setting(value: Any) -> str:
    return "true" if value is True else str(value)


def require_spark(options: Options) -> None:
    for name in _given(options, _MEANINGLESS):
        raise UsageError(
            f"{flag_of(name)} has no meaning with --engine spark: {_MEANINGLESS[name]}"
        )
    if importlib.util.find_spec("pyspark") is None:
        raise UsageError(
            "--engine spark needs pyspark. Install localmr's spark extra, "
            "as with pip install '.[spark]' in its folder, or pip install 'pyspark>=4'"
        )
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        where = f"JAVA_HOME ({home}) has none" if home else "there is none on the PATH"
        raise UsageError(
            f"--engine spark needs Java 17 or later, and {where}. "
            "Install it, as with apt install openjdk-17-jre-headless or brew install openjdk@17"
        )


def cause_of(error: Exception) -> str:
    """Spark's message without the stack frames of Java and of its Python worker."""
    lines = str(getattr(error, "java_exception", None) or error).partition("Driver stacktrace")[0]
    return "\n".join(line for line in lines.splitlines() if line and not line[0].isspace())


@contextmanager
def _environment(defaults: Mapping[str, str]) -> Iterator[None]:
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def _started(name: str, options: Options) -> Any:
    from pyspark import SparkConf, SparkContext

    settings = {"spark.app.name": f"localmr {name}", "spark.ui.showConsoleProgress": "false"}
    if "PYSPARK_GATEWAY_PORT" not in os.environ:  # Or else spark-submit has named the master.
        settings["spark.master"] = "local[*]"
    for option, value in _given(options, _SETTINGS).items():
        settings[_SETTINGS[option]] = _setting(value)
    environment = {}
    if _THIS_MACHINE.fullmatch(settings.get("spark.master", "")):
        environment = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": _LOOPBACK}
        settings.update(dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), _LOOPBACK))
        settings.update({"spark.ui.enabled": "false", "spark.log.level": "FATAL"})
    try:
        with _environment(environment):
            return SparkContext(conf=SparkConf().setAll(list(settings.items())))
    except Exception as error:
        raise JobError(
            f"Spark, which needs Java 17 or later, did not start: {cause_of(error)}"
        ) from None


def _end_java() -> None:
    """Left running, it would hand this run's settings and environment to the next."""
    from pyspark import SparkContext

    if gateway := SparkContext._gateway:
        SparkContext._gateway = SparkContext._jvm = None
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait()


@contextmanager
def spark_context(name: str, options: Options) -> Iterator[Any]:
    """One that was running already is left running."""
    from pyspark import SparkContext
    from pyspark.sql import is_remote

    if is_remote():
        raise UsageError("--engine spark needs a classic SparkSession: Spark Connect has no RDDs")
    if active := SparkContext._active_spark_context:
        for option, value in _given(options, _SETTINGS).items():
            if active.getConf().get(_SETTINGS[option]) != _setting(value):
                raise UsageError(
                    f"{flag_of(option)} cannot change the SparkSession that is running; "
                    f"set {_SETTINGS[option]} when the session is made"
                )
        yield active
        return
    with ExitStack() as started:
        if SparkContext._gateway is None and "PYSPARK_GATEWAY_PORT" not in os.environ:
            started.callback(_end_java)
        yield started.enter_context(_started(name, options))
