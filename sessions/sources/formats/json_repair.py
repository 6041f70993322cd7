"""Lenient JSON decoding. JavaScript can truncate a string inside a surrogate pair, which msgspec rejects."""

import json
import math
import re
from typing import Any

import msgspec

LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def _parse_finite_float(text: str) -> float | None:
    return value if math.isfinite(value := float(text)) else None


# NaN, Infinity and a number that overflows become null.
LENIENT_DECODER = json.JSONDecoder(strict=False, parse_float=_parse_finite_float, parse_constant=_parse_finite_float)


def decode_json[Decoded](data: str | bytes, result_type: type[Decoded], strict: bool = True) -> Decoded:
    """Raises ValueError, which includes msgspec's errors, or RecursionError."""
    try:
        return msgspec.json.decode(data, type=result_type, strict=strict)
    except msgspec.DecodeError, UnicodeError:
        text = data.decode(json.detect_encoding(data), "replace") if isinstance(data, bytes) else data
        return msgspec.json.decode(
            replace_lone_surrogates(LENIENT_DECODER.decode(text)), type=result_type, strict=strict
        )


def replace_lone_surrogates(value: Any) -> str:
    return LONE_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False))
