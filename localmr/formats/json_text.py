"""Any value as valid JSON, which Python's encoder alone does not promise."""

from __future__ import annotations

import codecs
import json
import re
from datetime import date, time
from typing import Any

from localmr.errors import JobError, brief
from localmr.formats.whole_values import as_data, converted, whole_text

# JSON has no word for infinity, but a number too large for a float is read back as one.
_SPELLINGS = {"NaN": "null", "Infinity": "1e999"}
_STRING_OR_WORD = re.compile(r'"(?:[^"\\]++|\\.)*+"|NaN|Infinity')
_SURROGATE = re.compile("[\ud800-\udfff]")
_KEY_THAT_WAS_NO_STR = re.compile(r'"(?:[-\d][-+.\de]*+|true|false|null|NaN|-?Infinity)": ')


def _json_form(value: Any) -> Any:
    data = as_data(value)
    if type(data) is not type(value):
        return data
    if isinstance(value, bytes | bytearray):
        return value.decode()
    return value.isoformat() if isinstance(value, date | time) else whole_text(value)


_encode = json.JSONEncoder(ensure_ascii=False, default=_json_form).encode


def _name(key: Any) -> str:
    if isinstance(key, str):
        return key
    text = str(key) if type(key) is int else _encode(key)
    return json.loads(text) if text.startswith('"') else text


def with_str_keys(value: Any) -> Any:
    """`as_data`, with a dict's keys spelled as JSON spells them."""
    value = as_data(value)
    if not isinstance(value, dict) or {str}.issuperset(map(type, value)):
        return value
    named = dict(zip(map(_name, value), value.values(), strict=True))
    if len(named) < len(value):
        raise JobError(
            f"cannot write {brief(value)}: two of its keys are the same as text, "
            "so a reader would lose one. Give the keys one type"
        )
    return named


def _escape_unencodable(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


JSON_ESCAPES = "localmr.json"
"""An error handler for encoding, to use in place of those that write Python's escapes."""
codecs.register_error(JSON_ESCAPES, _escape_unencodable)


def _escaped(text: str) -> str:
    if text.isascii():
        return text
    return _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def quoted(text: str) -> str:
    return _escaped(json.encoder.encode_basestring(text))


def _encoded(value: Any) -> str:
    try:
        text = _encode(value)
        if not _KEY_THAT_WAS_NO_STR.search(text):
            return text
        # The encoder would write 1 and "1" as one name twice.
        converted(value, with_str_keys)
        return text
    except TypeError:  # It takes no tuple, date or NumPy number for a key.
        return _encode(converted(value, with_str_keys))


def to_json(value: Any) -> str:
    try:
        text = _encoded(value)
    except UnicodeDecodeError:
        raise JobError(
            f"cannot write {brief(value)} as JSON: it holds bytes that are not UTF-8. "
            "Decode them, or yield their .hex()"
        ) from None
    except (TypeError, ValueError, RecursionError) as error:
        raise JobError(f"cannot write {brief(value)} as JSON: {error}") from None
    if "NaN" in text or "Infinity" in text:
        text = _STRING_OR_WORD.sub(lambda found: _SPELLINGS.get(found[0], found[0]), text)
    return _escaped(text)
