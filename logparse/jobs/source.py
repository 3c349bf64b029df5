"""The record that a run came from, which may take more than a line."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, count

from logparse.batch import MERGED, Content, NotALog, Options, Origin, Text
from logparse.files.find import Listing
from logparse.files.source import read_source, source_line
from logparse.jobs.sacct import json_export
from logparse.jobs.sacct import text as sacct_text


def source_record(
    listings: Iterable[Listing], name: str, line: int, options: Options, job: str | None = None
) -> str | None:
    """Fetch the record that starts on a line. None if its file has changed or gone."""

    def read(blocks: Iterator[bytes]) -> str | None:
        start = next(blocks, b"")
        own = Content(start, chain([start], blocks), options, Origin(name, 0))
        is_json = json_export.pieces(own) is not None
        if is_json and (text := json_export.job_text(own.blocks, line, job)):
            return text
        lines = 1 if is_json else _lines_of_row(own, line)
        return source_line(listings, name, line, lines)

    return read_source(listings, name, read)


def _lines_of_row(content: Content, line: int) -> int:
    """How many lines a row of sacct's text takes: a job's name may have line breaks."""
    place = line - 1
    with suppress(NotALog):
        for format, piece in sacct_text.pieces(content) or ():
            if place < (lines := piece.count(b"\n")):
                (text := Text(format)).add(0, piece)
                passed = format.parse(text).passed
                merged = {n for fate, numbers in passed if fate == MERGED for n in numbers}
                return next(length for length in count(1) if place + length not in merged)
            place -= lines
    return 1
