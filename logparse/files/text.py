"""Bytes to text, for logs, settings and rosters. It loads no Polars, so that start-up is quick."""

import codecs
from collections.abc import Iterator
from typing import TYPE_CHECKING

from logparse import limits
from logparse.limits import Damaged

if TYPE_CHECKING:
    from logparse.files.unpack import Stream

SAMPLE_BYTES = 8192
_PRINTABLE = bytes(range(32, 256)) + b"\t\n\x1f"  # the last is a safe --delimiter for sacct
# Half of an emoji, or a terminal's colour codes, would pass for a wrong encoding.
_TAME = bytes.maketrans(bytes(range(0xD8, 0xE0)) + b"\x1b[;", b"a" * 11)
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def _encoding(content: bytes) -> str:
    """Ask charset-normalizer for the encoding. Plain UTF-8 is spared the time of importing it."""
    if b"\0" not in content and _is_utf8(content):
        return "utf_8"
    from charset_normalizer import from_bytes

    # Left free, it reads "Søren" as "Sřren"; offered UTF-16, "Sørens" as three Chinese characters.
    allowed = ["utf_8", *(_WIDE if b"\0" in content else ["cp1252"])]
    # Logs are untidier than the prose that the default threshold is for.
    matches = from_bytes(content, threshold=0.5, cp_isolation=allowed, preemptive_behaviour=False)
    # A banner of #### fits either byte order, and the wrong one makes each letter three bytes.
    return min(matches, key=lambda match: len(match.output())).encoding if matches else "utf_8"


def decode(content: bytes) -> str:
    """Decode a small file whole. Raises UnicodeDecodeError if no encoding fits it."""
    return content.decode(_encoding(content)).removeprefix("\ufeff")


def wide_encoding(head: bytes) -> str | None:
    """The encoding of a file that starts with these bytes, if that is UTF-16 or UTF-32."""
    head = head[: len(head) // 4 * 4]  # it may be cut off inside a character
    while any(0xD8 <= byte <= 0xDB for byte in head[-2:]):  # or between an emoji's halves
        head = head[:-4]
    head = head.translate(_TAME)
    return encoding if b"\0" in head and (encoding := _encoding(head)) in _WIDE else None


def line_blocks(stream: "Stream") -> Iterator[bytes]:
    """Cut a stream into blocks of whole lines. Only the last may lack its newline.

    Of a line far past the limits only the start is kept, which is still too long to pass.
    Blocks are UTF-8 but for stray bytes, which `as_windows_1252` or `with_replacements` fixes.
    """
    rest, fault = b"", None
    try:
        for block in _as_utf8(stream):
            if len(rest) > limits.JOB_LINE_BYTES + 1 and not rest.endswith(b"\r"):
                rest = rest[: limits.JOB_LINE_BYTES + 1]
            block = rest + block
            # A final CR waits, since its LF may open the next block.
            waiting = b"\r" if block.endswith(b"\r") else b""
            block = _unix_ends(block[:-1] if waiting else block)
            end = block.rfind(b"\n") + 1
            rest = block[end:] + waiting
            if end:
                yield block[:end]
    except Damaged as error:
        fault = error
    if rest:
        yield _unix_ends(rest)
    if fault:
        raise fault


def _as_utf8(stream: "Stream") -> Iterator[bytes]:
    if encoding := wide_encoding(stream.head):
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        while block := stream.read():
            yield decoder.decode(block).encode()
        return
    # A log that was truncated under its writer starts with a hole of zeros.
    while (block := stream.read()) and not (block := block.lstrip(b"\0")):
        pass
    yield block.removeprefix(codecs.BOM_UTF8)
    yield from iter(stream.read, b"")


def _unix_ends(block: bytes) -> bytes:
    if b"\r" not in block:
        return block
    return block.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def is_binary(start: bytes) -> bool:
    sample = start[:SAMPLE_BYTES]
    return len(sample.translate(None, _PRINTABLE)) > len(sample) / 25


def as_windows_1252(block: bytes) -> bytes:
    """Read each line that is not UTF-8 as Windows-1252, for files that people save and join."""
    if _is_utf8(block):
        return block
    return b"\n".join(
        line if _is_utf8(line) else line.decode("cp1252", "replace").encode()
        for line in block.split(b"\n")
    )


def with_replacements(block: bytes) -> bytes:
    """Replace each byte that is not UTF-8 with U+FFFD, for files that a scheduler writes."""
    return block if block.isascii() else block.decode(errors="replace").encode()


def _is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False
