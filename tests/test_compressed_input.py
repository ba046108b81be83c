import bz2
import gzip
import io
import lzma
import random
from pathlib import Path

import pytest
from support import error_of, write

from localmr import Job, sort_table
from localmr.storage.compression import CODECS, compressed, decompressed
from localmr.streaming.inputs import RawSource
from localmr.streaming.properties import Properties

TEXT = b"".join(b"line %d\n" % number for number in range(3000))


def read(path, **options):
    return Job(lambda line: [line], reduces=0).collect(path, engine="inline", **options)


def packed(data, codec):
    return b"".join(compressed([data], codec))


@pytest.mark.parametrize("codec", CODECS)
def test_members_empty_members_and_padding(codec):
    content = b"".join(packed(part, codec) for part in (b"a\n", b"", b"b\n")) + bytes(200_000)
    assert read(write("in" + CODECS[codec].suffixes[0], content)) == ["a", "b"]
    for step in (1, 1000, len(TEXT), 1 << 20):
        parts = list(decompressed(io.BytesIO(packed(TEXT, codec) * 2), codec, step))
        assert b"".join(parts) == TEXT * 2 and {*map(len, parts[:-1])} <= {step}


@pytest.mark.parametrize("codec", CODECS)
def test_a_cut_or_damaged_file_is_named(codec):
    whole, name = packed(TEXT, codec), "in" + CODECS[codec].suffixes[0]
    flipped = bytearray(whole)
    flipped[random.Random(0).randrange(20, len(whole) - 20)] ^= 16
    for content in (whole[:-1], whole + whole[:5], bytes(flipped), whole + b"?" + whole, bytes(99)):
        assert f"cannot read {name} as {codec}" in error_of(read, write(name, content))


def test_zstd_with_a_long_window():
    window_of_2_gib, last_raw_block = bytes([21 << 3]), (2 << 3 | 1).to_bytes(3, "little")
    frame = b"\x28\xb5\x2f\xfd\0" + window_of_2_gib + last_raw_block + b"a\n"
    assert read(write("in.zst", frame)) == ["a"]


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_compressed_file_without_its_suffix(compress):
    path = write("in.txt", content := compress(b"a\nb\n"))
    assert read(path, encoding="latin-1", maps=3) == ["a", "b"]
    sizes = Job(lambda file: [len(file[1])], reduces=0, input_format="binary-files")
    assert sizes.collect(path, engine="inline") == [len(content)]


def test_an_archive_is_not_text():
    path = write("in.txt", b"PK\x03\x04abc")
    assert "in.txt is compressed with zip" in error_of(read, path, encoding="latin-1")


def test_streaming_refuses_what_hadoop_would_not_expand():
    path = write("in.xz", lzma.compress(b"a\n"))
    assert "in.xz is compressed with xz" in error_of(RawSource, path, Properties())


def test_sort_writes_xz():
    sort_table(write("in.csv", "a\n2\n1\n"), "out.csv.xz", order_by="a", engine="inline")
    assert lzma.decompress(Path("out.csv.xz").read_bytes()) == b"a\n1\n2\n"
