"""Marks columns of a finished file as intervals or as UTC, which Arrow's writer cannot do.

The footer is a struct in Thrift's compact protocol, and its second field lists the columns.
"""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Struct = dict[int, tuple[int, Any]]
"""By field number: the Thrift type, and the value, with numbers left in their zigzag form."""
_TRUE, _FALSE, _BYTE, _I32, _BINARY, _STRUCT = 1, 2, 3, 5, 8, 12
_PHYSICAL_TYPE, _CONVERTED_TYPE, _LOGICAL_TYPE = 1, 6, 10
_INTERVAL, _IS_ADJUSTED_TO_UTC = 21, 1


def _read_number(stream: io.BytesIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte - 128 + (_read_number(stream) << 7)


def _number(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _number(value >> 7)


def _read_struct(stream: io.BytesIO) -> Struct:
    fields: Struct = {}
    number = 0
    while head := stream.read(1)[0]:
        number, kind = number + (head >> 4) if head >> 4 else _read_number(stream) >> 1, head & 15
        if kind == _STRUCT:
            fields[number] = kind, _read_struct(stream)
        elif kind == _BINARY:
            fields[number] = kind, stream.read(_read_number(stream))
        elif kind in (_TRUE, _FALSE, _BYTE):
            fields[number] = kind, stream.read(kind == _BYTE)
        else:
            fields[number] = kind, _read_number(stream)
    return fields


def _packed(fields: Struct) -> bytes:
    data, previous = b"", 0
    for number, (kind, value) in sorted(fields.items()):
        step, previous = number - previous, number
        data += bytes([step << 4 | kind]) if step < 16 else bytes([kind]) + _number(2 * number)
        if kind == _BINARY:
            data += _number(len(value))
        if kind == _STRUCT:
            value = _packed(value)
        data += _number(value) if isinstance(value, int) else value
    return data + b"\0"


def annotate(path: Path, annotations: Mapping[int, str]) -> None:
    """By a column's position: INTERVAL, or anything else for a time that is in UTC."""
    with open(path, "r+b") as file:
        file.seek(-8, os.SEEK_END)
        size = int.from_bytes(file.read(4), "little")
        start = file.seek(-8 - size, os.SEEK_END)
        stream = io.BytesIO(file.read(size))
        stream.read(3)  # The version, and the head of the next field.
        count = stream.read(1)[0] >> 4
        count = _read_number(stream) if count == 15 else count
        head = stream.getvalue()[: stream.tell()]
        elements = [_read_struct(stream) for _ in range(count)]
        columns = [element for element in elements if _PHYSICAL_TYPE in element]
        for position, annotation in annotations.items():
            if annotation == "INTERVAL":
                columns[position][_CONVERTED_TYPE] = _I32, 2 * _INTERVAL
            else:
                ((_, time_type),) = columns[position][_LOGICAL_TYPE][1].values()
                time_type[_IS_ADJUSTED_TO_UTC] = _TRUE, b""
        footer = head + b"".join(map(_packed, elements)) + stream.read()
        file.seek(start)
        file.write(footer + len(footer).to_bytes(4, "little") + b"PAR1")
        file.truncate()
