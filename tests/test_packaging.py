import ast
import os
import subprocess
import sys
import tomllib

from support import ROOT, write, write_script


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def sources(*folders):
    return [path for folder in folders for path in (ROOT / folder).rglob("*.py")]


def test_workers_is_imported_only_through_localmr():
    for path in sources("localmr", "workers", "benchmarks", "scripts"):
        assert not any(name.startswith("workers") for name in imports_of(path)), path


def test_every_package_is_shipped():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(path.parent.relative_to(ROOT).parts)
        for path in ROOT.glob("localmr/*/**/__init__.py")
    }
    assert set(listed) == found | {"localmr"}


def test_a_job_does_not_import_pandas():
    """PyArrow's conversions would, in every task, wherever pandas is installed."""
    write("site/pandas/__init__.py", "raise SystemExit('pandas was imported')")
    script = """
        from localmr import Job
        job = Job(lambda line: [((line, len(line)), 1.5)], group_by=0)
        job.run("in", "out", reduces=2, engine="inline")
    """
    write("in", "".join(f"河{n % 50}\n" for n in range(5000)))
    environment = {**os.environ, "PYTHONPATH": "site"}
    subprocess.run([sys.executable, write_script("job.py", script)], env=environment, check=True)
    assert os.path.exists("out/_SUCCESS")


def test_windows_is_pointed_to_wsl():
    code = "import sys; sys.platform = 'win32'; import localmr"
    assert (
        "WSL" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
