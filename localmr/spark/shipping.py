"""Sends a job to executors, with copies of the user's code, which they may not see."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from localmr.errors import UsageError
from localmr.plan import context
from localmr.shipping.package import Packer, unpacked

__all__ = ["Shipper", "unpacked"]
_INSTALLED_THERE = ("localmr", "pyspark", "py4j")


def _own_folders() -> list[Path]:
    """Those on the import path that hold the user's code, as opposed to installed packages."""
    folders = dict.fromkeys(Path(entry).resolve() for entry in sys.path)
    return [
        folder
        for folder in folders
        if folder.is_dir()
        and not folder.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
        and folder.name not in ("site-packages", "dist-packages")
        and not any(folder.glob("*.dist-info"))
    ]


def _own_modules(folders: Sequence[Path]) -> dict[ModuleType, Path]:
    """The modules that were imported from those folders, each with its folder."""
    found = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        importable = name.partition(".")[0] not in (*_INSTALLED_THERE, "__main__")
        if file and file.endswith(".py") and importable and module.__name__ == name:
            depth = name.count(".") + file.endswith("__init__.py")
            parents = Path(file).parents
            if (
                depth < len(parents)
                and parents[depth].resolve() in folders
                and os.path.isfile(file)
            ):
                found[module] = parents[depth].resolve()
    return found


def _copy_code(folder: Path, copy: Path) -> None:
    """All else is linked, so that a data file is found beside its module where it can be seen."""
    copy.mkdir(parents=True)
    for entry in folder.iterdir():
        with contextlib.suppress(OSError):
            if entry.name in (*_INSTALLED_THERE, "__pycache__"):
                continue
            if entry.suffix == ".py":
                shutil.copyfile(entry, copy / entry.name)
            elif (entry / "__init__.py").is_file() and not folder.resolve().is_relative_to(
                entry.resolve()
            ):
                _copy_code(entry, copy / entry.name)
            else:
                (copy / entry.name).symlink_to(entry)


def _make_real(copy: Path, package: Path) -> None:
    """A package without __init__.py was only linked, and nothing may be written through a link."""
    for part in package.parts:
        copy /= part
        if copy.is_symlink():
            original = copy.readlink()
            copy.unlink()
            _copy_code(original, copy)


class Shipper:
    """Executors import copies of the user's modules, which then take on the driver's globals."""

    def __init__(self, copies: Path, seed: int | None = None) -> None:
        self._seeds = context.stage_seeds(seed)
        folders = self._folders = _own_folders()
        self._copies = [copies / str(number) for number in range(len(folders))]
        for folder, copy in zip(folders, self._copies, strict=True):
            _copy_code(folder, copy)
        files = {}
        for module, folder in _own_modules(folders).items():
            path = module.__name__.replace(".", "/") + "/__init__" * hasattr(module, "__path__")
            copy = self._copies[folders.index(folder)]
            _make_real(copy, Path(path).parent)
            file = copy / f"{path}.py"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)
            files[module] = str(shutil.copyfile(str(module.__file__), file))
        self._packer = Packer(files)

    def with_own_paths(self, message: str) -> str:
        """A traceback from an executor names the copies, which do not outlive the run."""
        for folder, copy in zip(self._folders, self._copies, strict=True):
            message = message.replace(f"{copy}/", f"{folder}/")
        return message

    def pack(self, content: Any) -> bytes:
        """Once for each stage."""
        try:
            with context.seeded(next(self._seeds)):
                return self._packer.pack(content, map(str, self._copies))
        except Exception as error:
            raise UsageError(
                f"the job cannot be sent to Spark's executors: {error}. Move what holds that "
                "into a module beside the job, or make it in a class's setup()."
            ) from None
