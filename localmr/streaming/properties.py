"""Hadoop's job properties, under their old and new names."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from localmr.errors import UsageError, brief
from localmr.streaming.host import Host

_NEW_NAME = {
    old: f"mapreduce.{new}"
    for old, new in {
        "mapred.reduce.tasks": "job.reduces",
        "mapred.map.tasks": "job.maps",
        "mapred.job.name": "job.name",
        "mapred.job.id": "job.id",
        "map.output.key.field.separator": "map.output.key.field.separator",
        "mapred.text.key.partitioner.options": "partition.keypartitioner.options",
        "mapred.text.key.comparator.options": "partition.keycomparator.options",
        "mapred.output.key.comparator.class": "job.output.key.comparator.class",
        "mapred.output.value.groupfn.class": "job.output.group.comparator.class",
        "mapred.textoutputformat.separator": "output.textoutputformat.separator",
        "key.value.separator.in.input.line": "input.keyvaluelinerecordreader.key.value.separator",
        "mapred.line.input.format.linespermap": "input.lineinputformat.linespermap",
        "mapred.linerecordreader.maxlength": "input.linerecordreader.line.maxlength",
        "mapred.input.dir.recursive": "input.fileinputformat.input.dir.recursive",
        "mapred.min.split.size": "input.fileinputformat.split.minsize",
        "mapred.output.compress": "output.fileoutputformat.compress",
        "mapred.output.compression.codec": "output.fileoutputformat.compress.codec",
        "mapred.compress.map.output": "map.output.compress",
        "io.sort.mb": "task.io.sort.mb",
        "io.sort.factor": "task.io.sort.factor",
        "mapred.task.timeout": "task.timeout",
        "map.input.file": "map.input.file",
        "map.input.start": "map.input.start",
        "map.input.length": "map.input.length",
        "mapred.task.partition": "task.partition",
        "mapred.task.is.map": "task.ismap",
        "mapred.tip.id": "task.id",
        "mapred.task.id": "task.attempt.id",
        "mapred.work.output.dir": "task.output.dir",
        "mapred.output.dir": "output.fileoutputformat.outputdir",
    }.items()
}
_OLD_NAME = {new: old for old, new in _NEW_NAME.items()}
WELL_KNOWN = (
    *_NEW_NAME,
    *_OLD_NAME,
    "num.key.fields.for.partition",
    *(f"stream.num.{side}.output.key.fields" for side in ("map", "reduce")),
    *(f"stream.{s}.{way}put.field.separator" for s in ("map", "reduce") for way in ("in", "out")),
)
_VARIABLE = re.compile(r"\$\{([^}$ ]+)\}")
_ENVIRONMENT_VARIABLE = re.compile(r"env\.(?=.)(.*?)(?:(:?-)(.*))?", re.DOTALL)
_MAX_SUBSTITUTIONS = 20
_DEFAULTS = {"hadoop.tmp.dir": "/tmp/hadoop-${user.name}"}


class Properties:
    """The last value set wins, under either name."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self.host = Host()

    def copy(self) -> Properties:
        copied = copy.copy(self)
        copied._values = dict(self._values)
        return copied

    def set(self, name: str, value: object) -> None:
        self._values[_NEW_NAME.get(name.strip(), name.strip())] = str(value)

    def define(self, assignment: str) -> None:
        name, has_value, value = assignment.partition("=")
        if not has_value:
            raise UsageError(f"a property is set as name=value, not {assignment!r}")
        self.set(name, value)

    def load(self, path: str) -> None:
        try:
            for entry in ElementTree.parse(Path(path)).iter("property"):
                if entry.findtext("value"):
                    self.set(entry.findtext("name", ""), entry.findtext("value"))
        except (OSError, ElementTree.ParseError) as error:
            raise UsageError(f"cannot read the configuration {path}: {error}") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def get(self, name: str, default: str = "") -> str:
        return self.expanded(self._values.get(name, default))

    def expanded(self, text: str) -> str:
        """With each `${name}` replaced. As in Hadoop, the first that has no value ends that."""
        result = text
        for _ in range(_MAX_SUBSTITUTIONS):
            variable = _VARIABLE.search(result)
            if variable is None or (value := self._variable(variable[1])) is None:
                return result
            if variable[0] in value:
                return text
            result = result[: variable.start()] + value + result[variable.end() :]
        raise UsageError(
            f"{brief(text)} needs {_MAX_SUBSTITUTIONS} or more substitutions of ${{...}}, "
            "which Hadoop refuses. Do two properties refer to each other?"
        )

    def _variable(self, name: str) -> str | None:
        value = self.host.system_properties.get(name)
        if found := _ENVIRONMENT_VARIABLE.fullmatch(name):
            variable, operator, fallback = found.groups()
            value = self.host.environment().get(variable)
            if value is None or (operator == ":-" and not value):
                value = fallback
        if value is None:
            return self._values.get(_NEW_NAME.get(name, name), _DEFAULTS.get(name))
        return value

    def number(self, name: str, default: int, lowest: int = 0) -> int:
        text = self.get(name, str(default)).strip()
        if not re.fullmatch(r"[-+]?\d{1,18}", text) or int(text) < lowest:
            raise UsageError(f"{name} must be a whole number, {lowest} or more, not {text!r}")
        return int(text)

    def flag(self, name: str, default: bool) -> bool:
        return {"true": True, "false": False}.get(self.get(name).strip().lower(), default)

    def environment(self) -> dict[str, str]:
        return {
            re.sub("[^0-9A-Za-z]", "_", spelling): self.get(name)
            for name in self._values
            for spelling in (name, _OLD_NAME.get(name, name))
        }
