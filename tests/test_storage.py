"""The committer, the manifest, and the folders of live and dead runs."""

import errno
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
from glob import glob
from itertools import count
from pathlib import Path

import pytest
from support import by_line, command, error_of, output_text, parts, write

from localmr import Job, sort_table
from localmr.cli.main import main
from localmr.storage import commit, disk, locks
from localmr.storage.workspace import Workspace

copy = Job(by_line, lambda line, _: [line])
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


def run(text, output="out", **options):
    return copy.run(write(f"in-{text}", text + "\n"), output, engine="inline", **options)


def replace(text, **options):
    return run(text, overwrite=True, **options)


def sort(source, target, **options):
    return sort_table(source, target, order_by="k", overwrite=True, engine="inline", **options)


def at(name, action):
    """An observer that acts when an event happens."""
    return lambda event: event["event"] == name and action()


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture(params=["movable", "mount point", "lower layer"])
def any_kind_of_folder(request, monkeypatch):
    rename = os.rename

    def refusing(source, destination):
        if Path(source).name == "out":
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, destination)

    if request.param == "mount point":
        monkeypatch.setattr(commit, "is_mount_point", lambda path: path.name == "out")
    if request.param != "movable":
        monkeypatch.setattr(os, "rename", refusing)


def test_the_manifest_lists_what_the_tasks_wrote():
    result = run("a", reduces=2, compress="gzip")
    files = [{"name": part.name, "bytes": part.stat().st_size} for part in result.parts]
    stored = json.loads(Path("out/.localmr/manifest.json").read_text())
    assert (stored, len(files)) == ({"format": 1, "files": files}, 2)
    assert result.counters["never"] == 0 and "never" not in result.counters


@pytest.mark.parametrize("has_manifest", [True, False])
def test_overwrite_deletes_only_what_a_job_wrote(has_manifest):
    run("old", reduces=2)
    if not has_manifest:
        os.remove("out/.localmr/manifest.json")
    lookalikes = ["part-r-00000.bak", "part-r-00000.gz", "part-r-00002", ".notes.crc"]
    for name in [*lookalikes, ".localmr/notes.txt"]:
        mine = write(f"out/{name}", "mine")
        assert f"holds {name}" in error_of(replace, "new")
        mine.unlink()
    os.remove("out/part-r-00001")
    write("out/part-r-00001/thesis.docx", "mine")
    assert "holds part-r-00001" in error_of(replace, "new")
    shutil.rmtree("out/part-r-00001")
    write("out/.part-r-00000.crc", "")
    assert main(["report", "out"]) == 0
    replace("new")
    assert parts("out") == {"part-r-00000": b"new\n"}


def test_a_manifest_may_name_files_in_folders(any_kind_of_folder):
    write("out/day=1/part-r-00000", "old\n"), write("out/_SUCCESS", "")
    manifest = {"format": 1, "files": [{"name": "day=1/part-r-00000", "bytes": 4}]}
    write("out/.localmr/manifest.json", json.dumps({**manifest, "format": 2}))
    assert "newer localmr" in error_of(replace, "new")
    write("out/.localmr/manifest.json", "{")
    assert "damaged" in error_of(replace, "new")
    write("out/.localmr/manifest.json", json.dumps(manifest))
    replace("new")
    assert sorted(os.listdir("out")) == [".localmr", "_SUCCESS", "part-r-00000"]


def test_a_file_saved_into_the_output_during_the_job_is_kept(any_kind_of_folder):
    run("old")
    observer = at("run_ended", lambda: write("out/notes", "mine"))
    assert "holds notes" in error_of(replace, "new", observer=observer)
    assert (output_text("out"), Path("out/notes").read_text()) == ("old\n", "mine")


def test_a_death_at_any_rename_of_the_commit_is_undone(any_kind_of_folder):
    def die_at(fatal):
        rename, calls = os.rename, count()
        os.rename = lambda *paths: os._exit(9) if next(calls) == fatal else rename(*paths)

    run("old", reduces=2)
    before = snapshot("out")
    for fatal in count():
        if not (pid := os.fork()):
            try:
                replace("new", observer=at("run_ended", lambda: die_at(fatal)))  # noqa: B023
            finally:
                os._exit(0)
        if not os.waitpid(pid, 0)[1]:
            break
        assert not os.path.exists("out/_SUCCESS") or output_text("out") == "old\n"
        assert "already exists" in error_of(run, "other")
        assert snapshot("out") == before
    assert fatal >= 2
    assert parts("out") == {"part-r-00000": b"new\n"}


def test_a_write_protected_output_is_refused_before_any_work(monkeypatch):
    run("old")
    events, access = [], os.access
    with monkeypatch.context() as patch:  # No mode stops root.
        patch.setattr(os, "access", lambda p, mode: p.name != ".localmr" and access(p, mode))
        assert "write-protected" in error_of(replace, "new", observer=events.append)
    assert events == []
    replace("new")


@pytest.fixture(params=["this machine", "another machine"])
def unshared_locks(request, monkeypatch):
    """As between two NFS clients. Calling it makes the runs that follow the other client's."""
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    monkeypatch.setattr(locks, "is_on_local_disk", lambda _: False)

    def switch():
        if request.param == "another machine":
            monkeypatch.setattr(locks, "_system", lambda: "0" * 8)
            monkeypatch.setattr(locks, "_birth", lambda _: "0" * 8)

    return switch


def test_jobs_that_cannot_see_each_others_locks_stay_apart(unshared_locks):
    def rival():
        unshared_locks()
        ours = glob(".out.*/new/*")
        run("theirs")
        assert glob(".out.*/new/*") == ours != []

    assert "already exists" in error_of(run, "ours", observer=at("stage_ended", rival))
    assert output_text("out") == "theirs\n"


def test_a_live_runs_spills_outlast_another_clients_sweep(unshared_locks):
    workspace = Workspace("tmp")
    unshared_locks()
    run("a", tmp_dir="tmp")
    assert os.listdir("tmp") == [workspace.path.name]
    workspace.close()


def test_a_folder_from_before_a_restart_is_swept_from_a_local_disk(monkeypatch):
    monkeypatch.setattr(locks, "is_on_local_disk", lambda _: True)
    with monkeypatch.context() as earlier:
        earlier.setattr(locks, "_system", lambda: "0" * 8)
        live, dead = (locks.OwnedFolder(Path("tmp"), "localmr-run-") for _ in range(2))
    dead.release()
    run("a", tmp_dir="tmp")
    assert os.listdir("tmp") == [live.path.name]
    live.remove()


def test_a_file_system_without_links_or_locks(monkeypatch):
    def unsupported(*_, **__):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    for module, name in ((os, "symlink"), (os, "link"), (fcntl, "flock")):
        monkeypatch.setattr(module, name, unsupported)
    run("a", "x" * 255, tmp_dir="tmp")
    sort_table(write("in.csv", "k\n2\n1\n"), "sorted.csv", order_by="k", engine="inline")
    assert (output_text("x" * 255), Path("sorted.csv").read_text()) == ("a\n", "k\n1\n2\n")


@pytest.mark.parametrize(("module", "name"), [(os, "mkdir"), (shutil, "rmtree")])
def test_a_signal_while_folders_are_made_or_removed_leaves_none(module, name, monkeypatch):
    real = getattr(module, name)

    def signalled(path, *arguments, **options):
        if name == "mkdir":
            real(path, *arguments, **options)
        if Path(path).name.startswith((".out.", "localmr-run-")):
            signal.raise_signal(signal.SIGTERM)
        if name == "rmtree":
            real(path, *arguments, **options)

    monkeypatch.setattr(module, name, signalled)
    with pytest.raises(SystemExit):
        run("a", tmp_dir="tmp")
    assert glob(".out.*") + os.listdir("tmp") == []


def test_the_drives_cache_is_flushed_where_the_system_can(monkeypatch):
    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, request: calls.append(request))
    disk.sync(write("file", "a"))
    assert calls == [51]


@pytest.mark.parametrize("address", ["s3://bucket/a", Path("gs://bucket/a"), "hdfs:/a"])
def test_an_address_is_no_local_path(address, capsys):
    source = write("in", "k\n1\n")
    for action in (copy.run, sort):
        assert "is an address" in error_of(action, address, "out")
        assert "is an address" in error_of(action, source, address)
        assert "is an address" in error_of(action, source, "out", tmp_dir=address)
    streaming = ["streaming", "-input", "in", "-mapper", "cat", "-output"]
    assert main([*streaming, str(address)]) and main([*streaming, "out", f"--tmp-dir={address}"])
    assert os.listdir() == ["in"]


def test_a_folder_may_have_a_colon_in_its_name():
    run("a", Path("s3:", "out").absolute())
    run("b", "./12:30/out")
    assert output_text("s3:/out") + output_text("12:30/out") == "a\nb\n"


def test_a_report_replaces_only_a_report():
    run("a")
    for flag in ("-o", "--trace"):
        mine = write("mine", "mine")
        assert main(["report", "out", flag, "mine"]) != 0
        assert mine.read_text() == "mine"
        assert main(["report", "out", flag, "mine", "--overwrite"]) == 0
        assert main(["report", "out", flag, "mine"]) == 0
        assert mine.read_text() != "mine"


def test_a_row_appended_while_a_file_is_sorted_onto_itself_is_kept():
    log = write("log.csv", "k\n2\n1\n")
    append = at("run_ended", lambda: log.write_text("k\n2\n1\n3\n"))
    assert "changed while" in error_of(sort, log, log, observer=append)
    assert log.read_text() == "k\n2\n1\n3\n"


def test_the_draft_of_a_sorted_file_is_private():
    modes, secret = [], write("secret.csv", "k\n2\n1\n")
    look = at("stage_ended", lambda: modes.extend(os.stat(n).st_mode for n in glob(".secret*")))
    sort(secret, secret, observer=look)
    assert [mode & 0o777 for mode in modes] == [0o700]


@as_root
def test_a_sorted_file_keeps_its_owner_group_and_mode():
    path = write("theirs.csv", "k\n2\n1\n")
    os.chown(path, 1234, 5678), path.chmod(0o640), os.utime(path, (0, 0))
    sort(path, path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o640)
    assert status.st_mtime > 0


def test_an_earlier_result_in_the_input_folder_is_not_sorted_again():
    first = write("data/a.csv", "k\n2\n1\n")
    sort("data", "data/all.csv")
    for source in ("data", "data/*.csv"):
        assert "earlier result" in error_of(sort, source, "data/all.csv")
    sort(["data/all.csv", first], "data/all.csv")
    assert Path("data/all.csv").read_text() == "k\n1\n1\n2\n2\n"


def lines_of(path):
    return Job(lambda line: [line], reduces=0).collect(Path(path), engine="inline")


def test_a_wildcard_enters_a_hidden_folder_only_on_request():
    write("_data/a/x.txt", "done\n"), write("_data/a/_temporary/0/x.txt", "unfinished\n")
    for pattern in ("_data/**/*.txt", "_data/**", "_data/*/*"):
        assert lines_of(pattern) == ["done"]
    assert lines_of("_data/*/_temporary/*/*.txt") == ["unfinished"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_file_that_reports_no_size():
    assert lines_of("/proc/version") == Path("/proc/version").read_text().splitlines()


def test_standard_streams_by_name():
    arguments = command("sort", "/dev/stdin", "--order-by", "k", "-o", "/dev/stdout")
    with open(write("in.csv", "k\n2\n1\n")) as source:
        assert subprocess.check_output(arguments, stdin=source) == b"k\n1\n2\n"


def test_launching_a_map_does_not_look_at_the_maps_before_it(monkeypatch):
    from localmr.cluster import execution

    sizes = []

    def noting(items):
        sizes.append(len(items))
        return sorted(items)

    monkeypatch.setattr(execution, "sorted", noting, raising=False)
    run("a", maps=50)
    assert 0 < sum(sizes) < 4 * 50
