"""The elements of a JSON document's `jobs` list, one at a time, so that any size can be read."""

import json
import re
from collections.abc import Iterator

from logparse import limits
from logparse.limits import Damaged

LONGEST_VALUE = 256 * limits.MB  # one job, with its steps
_SPACE = re.compile(r"[ \t\n\ufeff\0\x1a]*")
_DECODER = json.JSONDecoder()


class Walk:
    """Raises Damaged, with the line and the cause."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._text, self._at = "", 0
        self._line, self._counted = 1, 0  # the line that position `_counted` is on

    def jobs(self) -> Iterator[tuple[int, object]]:
        """Each with the line that it starts on. Exports may have been joined with `cat`."""
        while opening := self._next():
            if opening == "[":
                yield from self._elements()
                continue
            for _ in self._items("{", "}"):
                key = self._value()
                self._take(":")
                if key == "jobs" and self._next() == "[":
                    yield from self._elements()
                else:
                    self._value()

    def _elements(self) -> Iterator[tuple[int, object]]:
        for _ in self._items("[", "]"):
            self._next()
            yield self._line_at(self._at), self._value()

    def _items(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self._next() == closing:
            self._take(closing)
            return
        yield
        while self._take(f",{closing}") == ",":
            yield

    def _next(self) -> str:
        """The next character that is no space; empty at the end."""
        while True:
            self._at = self._past_space(self._at)
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _past_space(self, at: int) -> int:
        space = _SPACE.match(self._text, at)
        return space.end() if space else at

    def _take(self, expected: str) -> str:
        found = self._next()
        if not found or found not in expected:
            raise self._fault(self._at, f"expecting {' or '.join(map(repr, expected))}")
        self._at += 1
        return found

    def _value(self) -> object:
        self._next()
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
                return value
            except json.JSONDecodeError as error:
                # Blocks end at a line's end and no token spans lines, so more text mends no other.
                if self._past_space(error.pos) < len(self._text):
                    raise self._fault(error.pos, error.msg.removesuffix(" at").lower()) from error
                if len(self._text) - self._at > LONGEST_VALUE:
                    reason = f"one value of over {LONGEST_VALUE // limits.MB} MB"
                    raise self._fault(self._at, reason) from error
                if not self._read_on():
                    raise self._fault(len(self._text), "") from error
            except (RecursionError, ValueError) as error:
                raise self._fault(self._at, "too deeply nested, or too long a number") from error

    def _read_on(self) -> bool:
        """At least doubles what is left, so that a long value is tried only a few times."""
        more: list[bytes] = []
        while sum(map(len, more)) <= len(self._text) - self._at and (
            block := next(self._blocks, b"")
        ):
            more.append(block)
        if not more:
            return False
        self._line_at(self._at)
        self._text = self._text[self._at :] + b"".join(more).decode(errors="replace")
        self._at = self._counted = 0
        self._refuse_long_lines()
        return True

    def _refuse_long_lines(self) -> None:
        """Such a line may have lost its middle on the way here, and still be valid JSON."""
        at = 0
        while at + limits.JOB_LINE_BYTES < len(self._text):
            end = self._text.rfind("\n", at, at + limits.JOB_LINE_BYTES + 1)
            if end < 0:
                reason = (
                    f"longer than {limits.JOB_LINE_BYTES:,} bytes; indent the file, as `jq .` does"
                )
                raise Damaged(f"line {self._line_at(at)}: {reason}")
            at = end + 1

    def _line_at(self, at: int) -> int:
        self._line += self._text.count("\n", self._counted, at)
        self._counted = at
        return self._line

    def _fault(self, at: int, cause: str) -> Damaged:
        if at >= len(self._text):
            last = self._line_at(at) - self._text.endswith("\n")
            return Damaged(f"line {last}: the JSON ends before it is complete")
        return Damaged(f"line {self._line_at(at)}: not valid JSON, {cause}")
