import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from localmr import JobError

ROOT = Path(__file__).parents[1]
CONFORMANCE = ROOT / "tests" / "conformance"


def needs(what, present):
    """Skips a test on a machine that lacks something; but CI must have everything."""
    return pytest.mark.skipif(not present and not os.environ.get("CI"), reason=f"needs {what}")


needs_java = needs(
    "Java and pyspark (scripts/setup spark)", shutil.which("javac") and find_spec("pyspark")
)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_script(name, source):
    return write(name, textwrap.dedent(source).lstrip())


def parts(folder):
    return {path.name: path.read_bytes() for path in sorted(Path(folder).glob("part-*"))}


def output_text(folder):
    return b"".join(parts(folder).values()).decode()


def saved_counters(folder):
    return json.loads(Path(folder, ".localmr", "counters.json").read_text())


def events_of(result, name, **fields):
    wanted = {"event": name, **fields}.items()
    return [event for event in result.events if wanted <= event.items()]


def fast_paths(events):
    return {name for event in events for name in event.get("fast_paths", ())}


def collected_by(path, job, records, *, taken=True, **options):
    """The job's rows, provided that some task took the fast path (or that none did)."""
    events = []
    rows = job.collect(records, observer=events.append, **options)
    assert (path in fast_paths(events)) == taken
    return rows


def command(*arguments):
    return [sys.executable, "-m", "localmr", *map(str, arguments)]


def localmr(*arguments, status=0, **options):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done


def error_of(action, *arguments, **options):
    with pytest.raises(JobError) as caught:
        action(*arguments, **options)
    return str(caught.value)


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return result


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def conformance_cases(kind):
    cases = sorted(CONFORMANCE.glob("*/case.json"))
    return [case.parent.name for case in cases if json.loads(case.read_text())["kind"] == kind]


def as_pair(pair):
    yield pair


def by_line(line):
    yield line, None


def keys_only(key, values):
    for _ in values:
        yield key


def whole_group(key, values):
    yield key, list(values.items())
