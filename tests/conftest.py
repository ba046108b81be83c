import tempfile

import psutil
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=3000
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def private_folders(tmp_path, tmp_path_factory, monkeypatch):
    """Every test runs in its own folder, and must leave no temporary file or process behind."""
    temporary = tmp_path_factory.mktemp("tmp")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", None)
    # One test's use of DuckDB or Polars must not change how the later tests' workers start.
    monkeypatch.setattr("localmr.cluster.processes.fork_hazards", set)
    children = set(psutil.Process().children())
    yield temporary
    assert list(temporary.glob("localmr-*")) == []
    assert list(tmp_path.rglob("*.localmr-staging")) == []
    assert set(psutil.Process().children()) <= children
