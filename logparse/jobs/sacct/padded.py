"""sacct's default layout, in which a row of dashes under the header gives each column's width."""

import re
from collections.abc import Iterator

import polars as pl

from logparse.files.text import with_replacements

HEADER = re.compile(rb"^( *[A-Za-z][\w ]*)\n(-+(?: -+)+) *\n", re.MULTILINE)
_Column = tuple[int, int]  # its first byte, and its width


def is_padded(start: bytes) -> bool:
    found = HEADER.search(start, 0, 8192)
    return bool(found and re.search(rb"(?i)\b(?:jobid|alloccpus|ncpus|elapsed)", found[1]))


def unpadded(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """The text as `sacct -P` would print it, line for line. A line that does not fit stays."""
    columns: list[_Column] = []
    for block in blocks:
        parts, position = [], 0
        for found in HEADER.finditer(block):
            parts.append(_delimited(block[position : found.start()], columns))
            columns = [(run.start(), len(run[0])) for run in re.finditer(b"-+", found[2])]
            # The rule's line becomes a row of empty cells, which counts as blank.
            parts += [_delimited(found[1] + b"\n", columns), b"|" * (len(columns) - 1) + b"\n"]
            position = found.end()
        yield b"".join([*parts, _delimited(block[position:], columns)])


def _delimited(text: bytes, columns: list[_Column]) -> bytes:
    if not text or not columns:
        return text
    width = sum(columns[-1])
    if not text.endswith(b"\n"):  # the file's last line, which may be cut short
        return _delimited(text + b"\n", columns) if len(text) >= width else text
    written = text.split(b"\n")[:-1]
    lines = pl.DataFrame({"text": with_replacements(text).decode().split("\n")[:-1]})
    # sacct pads to a count of bytes, and an editor to one of characters.
    if not text.isascii():
        lines = lines.with_columns(bytes=pl.Series([line.decode("latin-1") for line in written]))
        by_bytes = lines.select(_cells(pl.col("bytes"), columns)).to_series().to_list()
        again = [row and row.encode("latin-1").decode(errors="replace") for row in by_bytes]
        lines = lines.with_columns(bytes=pl.Series(again, dtype=pl.String))
    rows = pl.coalesce(pl.col("^bytes$"), _cells(pl.col("text"), columns), "text")
    joined: str = lines.select(rows.str.join("\n")).item()
    return f"{joined}\n".encode()


def _cells(line: pl.Expr, columns: list[_Column]) -> pl.Expr:
    gaps = [line.str.slice(start - 1, 1) for start, _ in columns[1:]]
    fits = pl.concat_str(*gaps, line.str.slice(sum(columns[-1]))).str.strip_chars(" ") == ""
    cells = (line.str.slice(*column).str.strip_chars(" ") for column in columns)
    reaches = line.str.len_chars() > columns[1][0]
    return pl.when(fits, reaches).then(pl.concat_str(cells, separator="|"))
