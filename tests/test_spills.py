import struct
import sys
from itertools import islice
from pathlib import Path

import msgpack
import numpy as np
import pytest
import xxhash
from support import as_pair, events_of, write

from localmr import Job
from localmr.columns.builders import column_of
from localmr.errors import DamagedDataError
from localmr.plan.memory import Limits
from localmr.plan.meter import Meter
from localmr.plan.ordering import Ordering
from localmr.shuffle.buffer import MapBuffer
from localmr.shuffle.frames import file_fetch, read_columns
from localmr.shuffle.spill import open_spill

PAIRS = [((f"k{n % 7}", -n), n / 2) for n in range(100)]
REPEATED = [((f"k{n % 7}", n % 3), n / 2) for n in range(1000)]


def spill_of(pairs, compress=False, block=1000):
    limits = Limits(5 << 20, 1 << 20, block, merge=1 << 20, fan_in=2, compress=compress, maps=1)
    buffer = MapBuffer(Path(), Ordering(), 2, limits, Meter())
    buffer.add(column_of(pairs))
    (spill,) = buffer.finish()
    return Path(spill.path)


def decode(content, column):
    """A reader written from docs/spill-format.md alone."""

    def vector(dtype, start, end):
        return np.frombuffer(content[start:end], dtype).tolist()

    kind, first, *rest = column
    if kind == "tuple":
        rows = list(zip(*(decode(content, field) for field in first), strict=True))
        bundled = first[1][0] == "bundles"
        return [(key, value) for key, values in rows for value in values] if bundled else rows
    if kind == "bundles":
        values = iter(decode(content, first[0]))
        return [list(islice(values, count)) for count in vector(*rest[0])]
    if kind == "coded":
        return [decode(content, first[0])[code] for code in vector(*rest[0])]
    numbers = vector(*first)
    if kind != "str":
        return numbers
    ends = np.cumsum(numbers) + rest[0][0]
    return [content[end - size : end].decode() for size, end in zip(numbers, ends, strict=True)]


@pytest.mark.parametrize("pairs", [PAIRS, REPEATED], ids=["distinct", "repeated"])
def test_a_spill_is_plain_msgpack_as_documented(pairs):
    data = spill_of(pairs, block=len(pairs) * 10).read_bytes()
    assert (b"bundles" in data) == (pairs is REPEATED)
    unpacker = msgpack.Unpacker()
    unpacker.feed(data)
    items = {}
    while unpacker.tell() < len(data):
        offset = unpacker.tell()
        items[offset] = unpacker.unpack()
    assert items.pop(0) == ["localmr-spill", 2]
    index = msgpack.unpackb(items[items.pop(len(data) - 9)][3])
    for offset, (checksum, _, _, payload) in items.items():
        assert (
            checksum == xxhash.xxh3_64_intdigest(data[offset + 6 : offset + 21] + payload) % 2**32
        )
        assert struct.unpack_from(">I", data, offset + 17) == (len(payload),)
    partitions = []
    for start, length, records, _ in index["segments"]:
        frames = [frame for offset, frame in items.items() if start <= offset < start + length]
        rows = [row for frame in frames for row in decode(*msgpack.unpackb(frame[3]))]
        assert len(frames) > 1
        assert len(rows) == records == sum(frame[1] for frame in frames)
        assert rows == sorted(rows)
        partitions += rows
    assert sorted(partitions) == sorted(pairs)


@pytest.mark.parametrize("compress", [False, True])
def test_every_flipped_byte_and_every_truncation_is_noticed(compress):
    path = spill_of(PAIRS[:30], compress)
    data, segment = path.read_bytes(), open_spill(path).segment(0)
    assert len(list(read_columns(file_fetch(path), segment.offset, segment.end))) > 0
    for at in range(segment.offset, segment.end):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(DamagedDataError):
                list(read_columns(file_fetch(path), segment.offset, segment.end))


def test_a_small_fan_in_merges_in_several_passes():
    path = write("in", "".join(f"{n * 7919 % 5000}\n" for n in range(5000)))
    job = Job(lambda line: [(int(line), None)], lambda key, _: [key])
    result = job.run(path, "out", maps=2, spill_buffer="8K", fan_in=2)
    (reduce,) = events_of(result, "attempt_ended", kind="reduce")
    assert reduce["runs"] > 8
    assert reduce["merge_passes"] == (reduce["runs"] - 1).bit_length()
    assert result.counters["SPILLED_RECORDS"] > 3 * 5000
    assert result.parts[0].read_text().split() == [str(n) for n in range(5000)]


def test_a_reducer_never_opens_a_spill():
    def watch(event, arguments):
        if event == "open" and "spill-" in str(arguments[0]):
            raise PermissionError(arguments[0])

    class Reducer:
        def setup(self):
            sys.addaudithook(watch)

        def reduce(self, key, values):
            yield sum(values)

    assert Job(as_pair, Reducer).collect([(0, n) for n in range(100)], maps=3) == [4950]
