"""What the job's text encoding allows."""

from __future__ import annotations

import codecs
from dataclasses import dataclass

from localmr.errors import UsageError
from localmr.system.caching import cached_property


@dataclass(frozen=True)
class Encoding:
    """`name` and `errors` mean what `encoding` and `errors` mean to `open`."""

    name: str = "utf-8"
    errors: str = "strict"

    def __post_init__(self) -> None:
        try:
            "a".encode(self.name)
            codecs.lookup_error(self.errors)
        except (LookupError, TypeError) as error:
            raise UsageError(f"--encoding, --encoding-errors: {error}") from None

    @cached_property
    def codec(self) -> str:
        return codecs.lookup(self.name).name

    @cached_property
    def is_utf8(self) -> bool:
        return self.codec in ("utf-8", "utf-8-sig")

    @cached_property
    def extends_ascii(self) -> bool:
        """Can lines be found, read and written one by one, with no state carried between?"""
        stateful = self.codec.startswith(("iso2022", "hz", "utf-7"))
        return "a\t\r\n".encode(self.codec) == b"a\t\r\n" and not stateful
