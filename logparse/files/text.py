"""A stream of bytes to blocks of whole lines, however the file was saved."""

import codecs
from collections.abc import Iterator

from logparse import limits
from logparse.files.unpack import Damaged, Stream

SAMPLE_BYTES = 8192
_PRINTABLE = bytes(range(32, 256)) + b"\t\n\x1f"  # the last is a safe --delimiter for sacct
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def line_blocks(stream: Stream) -> Iterator[bytes]:
    """Each block ends in a newline, but for a last one that is an unterminated line.

    Of a line far past the limits only the start is kept, which is still too long to pass.
    Blocks are UTF-8 but for stray bytes, which `as_windows_1252` or `with_replacements` mends.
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


def _as_utf8(stream: Stream) -> Iterator[bytes]:
    if encoding := _wide_encoding(stream.head):
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        while block := stream.read():
            yield decoder.decode(block).encode()
        return
    # A log that was truncated under its writer starts with a hole of zeros.
    while (block := stream.read()) and not (block := block.lstrip(b"\0")):
        pass
    yield block.removeprefix(codecs.BOM_UTF8)
    yield from iter(stream.read, b"")


def _wide_encoding(head: bytes) -> str | None:
    if b"\0" not in head:
        return None
    for mark, encoding in _BOMS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if min(even, odd) == 0 and max(even, odd) > len(head) // 3:
        return "utf-16-be" if even else "utf-16-le"
    return None


def _unix_ends(block: bytes) -> bytes:
    if b"\r" not in block:
        return block
    return block.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def is_binary(start: bytes) -> bool:
    sample = start[:SAMPLE_BYTES]
    return len(sample.translate(None, _PRINTABLE)) > len(sample) / 25


def as_windows_1252(block: bytes) -> bytes:
    """For files that people save: a line that is not UTF-8 is read as Windows-1252."""
    if _is_utf8(block):
        return block
    return b"\n".join(
        line if _is_utf8(line) else line.decode("cp1252", "replace").encode()
        for line in block.split(b"\n")
    )


def with_replacements(block: bytes) -> bytes:
    """For files that a scheduler writes: a byte that is not UTF-8 becomes U+FFFD."""
    return block if block.isascii() else block.decode(errors="replace").encode()


def _is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False
