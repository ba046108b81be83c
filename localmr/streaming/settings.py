"""What the arguments and properties ask for. Whatever we could not honour is refused here."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from localmr.errors import UsageError
from localmr.storage.compression import CODECS
from localmr.streaming.arguments import Arguments, split_command
from localmr.streaming.key_fields import KeySpec, parse_key_specs
from localmr.streaming.properties import Properties

AGGREGATE = "aggregate"
KEY_FIELD_SEPARATOR = "mapreduce.map.output.key.field.separator"
COMPARATOR_CLASS = "mapreduce.job.output.key.comparator.class"
COMPARATOR_OPTIONS = "mapreduce.partition.keycomparator.options"
PARTITIONER_OPTIONS = "mapreduce.partition.keypartitioner.options"

_LIB = "org.apache.hadoop.mapred.lib."
_TEXT = {"org.apache.hadoop.io.Text"}
_KEY_FIELD_COMPARATORS = {
    f"{_LIB}KeyFieldBasedComparator",
    "org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator",
}
_PARTITIONERS = {f"{_LIB}KeyFieldBasedPartitioner": True, f"{_LIB}HashPartitioner": False}
_INPUT_FORMATS = {
    "org.apache.hadoop.mapred.TextInputFormat": "text",
    "TextInputFormat": "text",
    "org.apache.hadoop.mapred.KeyValueTextInputFormat": "key-value",
    "KeyValueTextInputFormat": "key-value",
    f"{_LIB}NLineInputFormat": "n-line",
}
_COMPRESS = "org.apache.hadoop.io.compress."
_CODECS = {
    _COMPRESS + class_name: name
    for name, codec in CODECS.items()
    for class_name in codec.hadoop_classes
}
_ALLOWED_VALUES = {
    COMPARATOR_CLASS: {*_KEY_FIELD_COMPARATORS, "org.apache.hadoop.io.Text$Comparator"},
    "mapreduce.job.output.group.comparator.class": _KEY_FIELD_COMPARATORS,
    "mapred.partitioner.class": set(_PARTITIONERS),
    "mapreduce.map.output.key.class": _TEXT,
    "mapreduce.map.output.value.class": _TEXT,
    "mapreduce.job.output.key.class": _TEXT,
    "mapreduce.job.output.value.class": _TEXT,
    "fs.defaultFS": {"file:///"},
    **{
        f"stream.{side}.{way}": {"text"}
        for side in ("map", "reduce")
        for way in ("input", "output")
    },
}
_CHANGES_THE_RESULT = re.compile(
    r"(mapred|mapreduce|stream)\.(?!.*(shuffle|collector|calculator)).*\.class"
    r"|stream\.(recordreader\..*|addenvironment|.*\.streamprocessor)"
    r"|aggregate\.max\.num\.unique\.values|mapreduce\..*\.skip\.max(records|groups)"
    r"|mapred\.(skip\..*\.max\..*|child\.env|cache\.(files|archives))"
    r"|mapreduce\.((map|reduce)\.env|job\.cache\.(files|archives))"
)
_JAVA_CLASS = re.compile(r"([a-z]\w*\.){2,}[A-Z][\w$]*")


def _refusal(what: str, supported: object = None) -> UsageError:
    others = f" It has {supported}." if supported else ""
    return UsageError(f"{what} would change the result, and localmr cannot honour it.{others}")


def _refuse_unsupported(arguments: Arguments) -> None:
    allowed = {
        "inputreader": (),
        "io": ("text",),
        "outputformat": ("org.apache.hadoop.mapred.TextOutputFormat", "TextOutputFormat"),
        "inputformat": tuple(_INPUT_FORMATS),
        "partitioner": (*_PARTITIONERS,),
        "fs": ("local", "file:///"),
        "dfs": ("local", "file:///"),
    }
    for flag, values in allowed.items():
        if (value := arguments.one(flag)) is not None and value not in values:
            raise _refusal(f"-{flag} {value}", ", ".join(values))
    for name in arguments.properties:
        value = arguments.properties.get(name).strip()
        if name in _ALLOWED_VALUES and value not in _ALLOWED_VALUES[name]:
            raise _refusal(f"{name}={value}", ", ".join(sorted(_ALLOWED_VALUES[name])))
        if name not in _ALLOWED_VALUES and _CHANGES_THE_RESULT.fullmatch(name):
            raise _refusal(f"The property {name}")


def _command(arguments: Arguments, role: str) -> list[str] | None:
    """None for no command, or for one of Hadoop's identity classes."""
    command = arguments.one(role)
    identity = f"{_LIB}Identity{'Mapper' if role == 'mapper' else 'Reducer'}"
    if command is None or command == identity or (role, command) == ("reducer", "NONE"):
        return None
    if _JAVA_CLASS.fullmatch(command):
        raise _refusal(f"The Java class {command}")
    if not split_command(command):
        raise UsageError(f"-{role} is empty")
    return split_command(command)


@dataclass(frozen=True)
class Framing:
    """How one side's script is fed, and how its output is cut into key and value."""

    input_separator: bytes
    output_separator: bytes
    key_fields: int


class Settings:
    def __init__(self, arguments: Arguments) -> None:
        for flag in ("input", "output"):
            if not arguments.all(flag):
                raise UsageError(f"-{flag} is required")
        _refuse_unsupported(arguments)
        self.arguments = arguments
        properties = self.properties = arguments.properties
        self.mapper, self.combiner, self.reducer = (
            _command(arguments, role) for role in ("mapper", "combiner", "reducer")
        )
        if (arguments.one("reducer") or "").lower() == AGGREGATE:
            self.combiner, self.reducer = None, [AGGREGATE]  # It brings its own combiner.
        for flag in ("input", "output"):  # Hadoop keeps these as properties.
            arguments.given[flag] = list(map(properties.expanded, arguments.given[flag]))
        if count := arguments.one("numReduceTasks"):
            properties.set("mapreduce.job.reduces", count)
        self.reduces = properties.number("mapreduce.job.reduces", 1)
        if arguments.one("reducer") == "NONE":
            self.reduces = 0
        self.states_reduces = "mapreduce.job.reduces" in properties
        self.map_side, self.reduce_side = self._framing("map"), self._framing("reduce")
        self.output_separator = self._separator("mapreduce.output.textoutputformat.separator")
        self.key_field_separator = self._separator(KEY_FIELD_SEPARATOR)
        self.input_format = _INPUT_FORMATS[arguments.one("inputformat") or "TextInputFormat"]
        self.ignore_key = properties.flag("stream.map.input.ignoreKey", self.input_format == "text")
        self.exit_status_matters = properties.flag("stream.non.zero.exit.is.failure", True)
        if self.keyed_by_offset and self.reduces and (self.reducer or self.combiner):
            raise UsageError(
                "without -mapper the keys are byte offsets, and Hadoop fails on their type when "
                "they reach a command. Give -mapper cat."
            )
        self.sort_specs = self._sort_specs()
        self.partition_specs = self._partition_specs()

    @property
    def keyed_by_offset(self) -> bool:
        return self.mapper is None and self.input_format != "key-value"

    @property
    def aggregates(self) -> bool:
        return self.reducer == [AGGREGATE]

    def _separator(self, name: str) -> bytes:
        return os.fsencode(self.properties.get(name) or "\t")

    def _framing(self, side: str) -> Framing:
        return Framing(
            self._separator(f"stream.{side}.input.field.separator"),
            self._separator(f"stream.{side}.output.field.separator"),
            self.properties.number(f"stream.num.{side}.output.key.fields", 1, lowest=1),
        )

    def _sort_specs(self) -> list[KeySpec]:
        if self.properties.get(COMPARATOR_CLASS).strip() not in _KEY_FIELD_COMPARATORS:
            return []
        return parse_key_specs(self.properties.get(COMPARATOR_OPTIONS))

    def _partition_specs(self) -> list[KeySpec] | None:
        """None for the default partitioner; empty for the key field one without options."""
        chosen = self.arguments.one("partitioner") or self.properties.get(
            "mapred.partitioner.class"
        )
        if not _PARTITIONERS.get(chosen.strip()):
            return None
        if fields := self.properties.number("num.key.fields.for.partition", 0):
            return parse_key_specs(f"-k1,{fields}")
        return parse_key_specs(self.properties.get(PARTITIONER_OPTIONS))

    def compression(self) -> str | None:
        if not self.properties.flag("mapreduce.output.fileoutputformat.compress", False):
            return None
        name = "mapreduce.output.fileoutputformat.compress.codec"
        codec = self.properties.get(name, f"{_COMPRESS}DefaultCodec").strip()
        if codec not in _CODECS:
            raise _refusal(f"{name}={codec}", ", ".join(_CODECS))
        return _CODECS[codec]

    def command_environment(self, task_properties: Properties) -> dict[str, str]:
        """As in Hadoop, a value ends at its first space."""
        words = task_properties.expanded(" ".join(self.arguments.all("cmdenv"))).split(" ")
        return dict(word.split("=", 1) for word in words if "=" in word[1:])
