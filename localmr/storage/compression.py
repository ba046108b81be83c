"""The codecs of compressed files. Each one's library is imported when it is first used."""

from __future__ import annotations

import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple

_READ_BYTES = 64 << 10
_GZIP_HEADER, _EITHER_HEADER = 16 + zlib.MAX_WBITS, 32 + zlib.MAX_WBITS
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


class _Inflater:
    """zlib's decompressor, made to keep its unread input as the other codecs' do."""

    def __init__(self) -> None:
        from zlib_ng import zlib_ng  # The same interface as zlib's, and faster.

        self._zlib = zlib_ng.decompressobj(_EITHER_HEADER)
        self.needs_input, self.eof, self.unused_data = True, False, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        part = self._zlib.decompress(data or self._zlib.unconsumed_tail, max_length)
        self.needs_input = len(part) < max_length
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        return part


def _zstd_decompressor(zstd: Any) -> Any:
    # `zstd --long` writes windows that the library refuses unless it is asked.
    limit = zstd.DecompressionParameter.window_log_max
    return zstd.ZstdDecompressor(options={limit: limit.bounds()[1]})


def _zstd_compressor(zstd: Any) -> Any:
    option = zstd.CompressionParameter
    return zstd.ZstdCompressor(options={option.compression_level: 1, option.checksum_flag: 1})


class Codec(NamedTuple):
    suffixes: tuple[str, ...]
    """The first is the one that we write."""
    magic: bytes | None
    """A pattern for how its files begin, if no text begins so."""
    library: str
    compressor: Callable[[Any], Any]
    decompressor: Callable[[Any], Any]
    hadoop_classes: tuple[str, ...] = ()
    for_parts: bool = True
    """Is it a choice for a job's `compress`?"""


CODECS = {
    "gzip": Codec(
        (".gz",),
        rb"\x1f\x8b\x08",
        "zlib",
        lambda zlib: zlib.compressobj(wbits=_GZIP_HEADER),
        lambda _: _Inflater(),
        ("GzipCodec",),
    ),
    "bzip2": Codec(
        (".bz2",),
        rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
        "bz2",
        lambda bz2: bz2.BZ2Compressor(),
        lambda bz2: bz2.BZ2Decompressor(),
        ("BZip2Codec",),
    ),
    "zstd": Codec(
        (".zst", ".zstd"),
        rb"\x28\xb5\x2f\xfd|P\x2a\x4d\x18",
        _ZSTD,
        _zstd_compressor,
        _zstd_decompressor,
        ("ZStandardCodec",),
    ),
    "xz": Codec(
        (".xz",),
        rb"\xfd7zXZ\x00",
        "lzma",
        lambda lzma: lzma.LZMACompressor(),
        lambda lzma: lzma.LZMADecompressor(lzma.FORMAT_XZ),
        for_parts=False,
    ),
    "deflate": Codec(
        (".deflate",),
        None,
        "zlib",
        lambda zlib: zlib.compressobj(),
        lambda _: _Inflater(),
        ("DefaultCodec", "DeflateCodec"),
        for_parts=False,
    ),
}
CODEC_BY_SUFFIX = {suffix: name for name, codec in CODECS.items() for suffix in codec.suffixes}
SUFFIX_BY_CODEC: dict[str | None, str] = {name: codec.suffixes[0] for name, codec in CODECS.items()}
PART_CODECS = tuple(name for name, codec in CODECS.items() if codec.for_parts)

MAGIC_BYTES = 10
_MAGIC = {
    **{name: codec.magic for name, codec in CODECS.items() if codec.magic},
    # We cannot read these, but must not take them for text.
    "zip": rb"PK\x03\x04",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "lz4": rb"\x04\x22\x4d\x18",
    "lzop": rb"\x89LZO\x00",
    "lzma": rb"\x5d\x00\x00..\xff{5}",
    "snappy": rb"\xff\x06\x00\x00sNaPpY",
    "compress": rb"\x1f\x9d\x90",
}


def compression_of(start: bytes) -> str | None:
    """What a file that begins with these `MAGIC_BYTES` bytes was compressed with."""
    return next((name for name, magic in _MAGIC.items() if re.match(magic, start)), None)


def compressed(parts: Iterable[Any], name: str) -> Iterator[bytes]:
    compressor = CODECS[name].compressor(import_module(CODECS[name].library))
    yield from map(compressor.compress, parts)
    yield compressor.flush()


def _next_member(data: bytes, file: BinaryIO) -> bytes:
    """The start of what follows a member, past the zeros that pad a file to a block's size."""
    while not (data := data.lstrip(b"\0")):
        if not (data := file.read(_READ_BYTES)):
            break
    return data


def decompressed(file: BinaryIO, name: str, step: int) -> Iterator[bytes]:
    """The content of all the file's members, `step` bytes at a time. Damage raises OSError.

    The standard library's file classes will not do: most of them take a damaged later member
    for the end of the file.
    """
    library = import_module(CODECS[name].library)
    held: list[bytes] = []
    room = step
    data = file.read(_READ_BYTES)
    while data:
        member = CODECS[name].decompressor(library)
        while not member.eof:
            if member.needs_input and not (data := data or file.read(_READ_BYTES)):
                raise OSError("it ends too early, so it was cut short")
            try:
                held.append(member.decompress(data, room))
            except Exception as error:  # Each library has a class of its own.
                raise OSError(f"it is damaged, or is not {name} ({error})") from None
            data, room = b"", room - len(held[-1])
            if not room:
                yield b"".join(held)
                held, room = [], step
        data = _next_member(member.unused_data, file)
    if room < step:
        yield b"".join(held)
