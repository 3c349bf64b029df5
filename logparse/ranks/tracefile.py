"""The bytes of a Kineto trace, and what its header says without a parse of its events."""

import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from decimal import Decimal
from typing import Any

from logparse import limits
from logparse.files.text import with_replacements
from logparse.files.unpack import FIRST_BYTES, members, open_file
from logparse.limits import Damaged
from logparse.profiles import TRACE_KEY
from logparse.ranks.events import Unreadable

TRACE_BYTES = 4096 * limits.MB
_INFO_BYTES = 32 * limits.MB  # it lists the ranks of each process group
_LENIENT = json.JSONDecoder(strict=False)
_BOM = b"\xef\xbb\xbf"
_INFO = re.compile(rb'"distributedInfo"\s*:\s*(?=\{)')
_ESCAPE = rb'\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}'
# All up to the first string that JSON does not allow, or that something other than JSON follows.
_SOUND = re.compile(rb'(?:[^"]++|"(?:[^"\\\0-\x1f]++|' + _ESCAPE + rb')*+"(?=\s*+[,:\]}]))*+')
_STRING_END = re.compile(rb'"(?=\s*+[,:\]}])')
_NAME_END = re.compile(rb'",\s*"pid":')
_NAME_BYTES = 16_384
# C++ and Python both print a rate over no time in a way that JSON lacks.
_NOT_FINITE = re.compile(
    rb"([:,\[]\s*+)[-+]?(?:inf|nan(?:\(ind\))?|Infinity|NaN)(?=\s*+[,\]}])|(\":)\s*+(?=[,}])"
)


def read_trace(path: str) -> bytearray:
    whole = bytearray()
    for block in _blocks(path):
        whole += block
    return whole


def repaired(trace: bytes) -> bytes:
    """Valid JSON from a trace in which PyTorch wrote names and numbers as they were."""
    text, parts, at = with_replacements(trace), [], 0
    while (sound := _SOUND.match(text, at)) and (quote := sound.end()) < len(text):
        if (end := _string_end(text, quote)) is None:
            break
        parts += [text[at:quote], json.dumps(text[quote + 1 : end].decode()).encode()]
        at = end + 1
    return _NOT_FINITE.sub(rb"\1\2null", b"".join([*parts, text[at:]]))


def _string_end(text: bytes, quote: int) -> int | None:
    """Where a string ends. An event's name may hold quotes, but Kineto writes `pid` after it."""
    if text.endswith((b'"name": ', b'"name":'), 0, quote):
        name = _NAME_END.search(text, quote + 1, quote + _NAME_BYTES)
        if name and not any(key in text[quote : name.start()] for key in (b'"ph":', b'"ts":')):
            return name.start()
    end = _STRING_END.search(text, quote + 1)
    return end.start() if end else None


def distributed_info(path: str) -> dict[str, Any] | None:
    """A trace's distributedInfo: empty if it has none, and None if the file is no trace."""
    with closing(_blocks(path)) as blocks:
        text = next(blocks, b"")
        if not (text.lstrip().startswith(b"{") and TRACE_KEY.search(text)):
            return None
        # Traces taken on demand have it after their events.
        while not (match := _INFO.search(text)):
            if not (block := next(blocks, b"")):
                return {}
            text = text[-64:] + block
        return _first_object(text[match.end() :], blocks)


def nanoseconds(microseconds: bytes) -> int:
    units, _, fraction = microseconds.partition(b".")
    if len(fraction) <= 3 and (digits := units + fraction.ljust(3, b"0")).isdigit():
        return int(digits)
    exact = Decimal(microseconds.decode().strip('"')).scaleb(3)
    if exact.adjusted() > 20:  # rounding 1e999999 would take seconds
        raise OverflowError
    return round(exact)


def _first_object(text: bytes, more: Iterator[bytes]) -> dict[str, Any]:
    while True:
        try:
            info: dict[str, Any] = _LENIENT.raw_decode(text.decode("latin-1"))[0]
            return info
        except (ValueError, RecursionError):
            if len(text) > _INFO_BYTES or not (block := next(more, b"")):
                raise Unreadable("its trace is damaged: distributedInfo is no JSON") from None
            text += block


def _blocks(path: str) -> Generator[bytes, None, None]:
    try:
        with open_file(path) as file:
            for _, stream in members(file):
                if isinstance(stream, Damaged):
                    raise stream
                block, size = stream.read(FIRST_BYTES).removeprefix(_BOM), 0
                while block:
                    if (size := size + len(block)) > TRACE_BYTES:
                        raise limits.Refused(f"over {TRACE_BYTES // limits.MB:,} MB")
                    yield block
                    block = stream.read()
                return
    except OSError as error:
        raise Unreadable(f"its trace cannot be read: {error.strerror}") from error
    except Damaged as error:
        raise Unreadable("its trace is damaged: it cannot be unpacked") from error
    except limits.Refused as error:
        raise Unreadable(f"its trace is refused: {error}") from error
