"""`sacct -P` and its kin: whether a stream is that, and its pieces if so."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from logparse import limits, problems
from logparse.batch import Batch, NotALog, Options, Pieces, Text, cut_if_dense, terminated
from logparse.files.text import as_windows_1252, with_replacements
from logparse.jobs import records
from logparse.jobs.sacct import columns, padded, times, values
from logparse.jobs.sacct.cells import cells_of
from logparse.jobs.sacct.layout import Layout, from_header
from logparse.jobs.sacct.opening import opening
from logparse.jobs.sacct.runs import batch_of
from logparse.limits import Damaged
from logparse.segment import Member

_LONGEST_JOB = 64 * limits.MB  # with its steps; past this it is cut anywhere
_CACHED_BYTES = 1 << 17  # what a core can work on without going to memory
_MOST_STRAYS = 2000  # lines that are no row, looked through for one that is
_WORD = re.compile("start|begin|submit|finish|time|[a-z]{3}")  # the header may part words
_BARE_NUMBER = re.compile(r" *[0-9]+(?:[.,][0-9]*)? *")
# Values that would look otherwise if they were cut short.
_COMPLETE = re.compile(
    r"[0-9-]{10}[T ][0-9:]{8}|(?:[0-9]+-)?[0-9]+:[0-9]{2}:[0-9]{2}|[0-9:]{5}\.[0-9]{3}|Unknown|None"
)


@dataclass(frozen=True)
class SacctFormat(records.JobFormat):
    layout: Layout

    def describe(self, member: Member) -> None:
        super().describe(member)
        layout = self.layout
        member.raw_ids |= layout.id == "jobidraw"
        member.export |= layout.is_export
        member.shared_ids |= bool(layout.written) and not (layout.is_jobcomp or layout.is_export)

    def parse(self, text: Text) -> Batch:
        layout = self.layout
        if reason := _why_unusable(layout):
            lines, ends = text.lines()
            blank = lines["text"].str.replace_all(layout.delimiter, "", literal=True) == ""
            listed = problems.problems(lines.filter(~blank), problems.REJECTED, reason)
            return records.job_batch(records.SCHEMA.to_frame(), [listed], blank.arg_true(), ends)
        return batch_of(cells_of(text, layout), layout, layout.is_jobcomp)


def pieces(start: bytes, blocks: Iterator[bytes], options: Options) -> Pieces | None:
    if is_padded := padded.is_padded(start):
        start, blocks = next(padded.unpadded(iter([start]))), padded.unpadded(blocks)
    if not (found := opening(start, options.columns)):
        return None
    layout, titles = found
    if reason := _why_unusable(layout):
        raise NotALog(reason)
    return _pieces(replace(layout, padded=is_padded), titles, blocks, options)


def _why_unusable(layout: Layout) -> str | None:
    lacking = columns.lacking(layout.names)
    if lacking and layout.written:
        return f"a job table without {lacking.replace('AllocTRES', 'cores')}; name its columns so"
    return lacking and f"sacct output without {lacking}. Export it again with: {columns.COMMAND}"


def _pieces(layout: Layout, titles: int, blocks: Iterator[bytes], options: Options) -> Pieces:
    """A piece never parts a job from its steps, or a row from the rest of its name."""
    held, dated = b"", False
    blocks = map(as_windows_1252 if layout.quotes else with_replacements, blocks)
    try:
        # The lambda sees the layout that is in force when the last line comes.
        for block in terminated(blocks, lambda line: _is_whole(line, layout)):  # noqa: B023
            if titles:
                block, titles = b"\n" * titles + block.split(b"\n", titles)[-1], 0
            for header, part in _by_header(block, layout):
                if header:
                    if held:
                        yield SacctFormat(layout), held
                    # Left as a row of empty cells, the header does not make its batch ragged.
                    held = (header.delimiter * (len(header.names) - 1) + "\n").encode()
                    layout, dated = replace(header, padded=layout.padded), False
                if not dated and part.strip(b"\n"):
                    layout, dated = (
                        _with_date_order(_with_known_units(layout, part), part, options),
                        True,
                    )
                cut = _last_job(part, layout)
                if cut is None:  # no job's lines, which need not stay together
                    for each in cut_if_dense(held + part):
                        yield SacctFormat(layout), each
                    held = b""
                    continue
                if cut or len(held) > _LONGEST_JOB:
                    yield SacctFormat(layout), b"".join([held, memoryview(part)[:cut]])
                    held = b""
                held += part[cut:]
    except Damaged:
        if held:
            yield SacctFormat(layout), held
        raise
    if held:
        yield SacctFormat(layout), held


def _by_header(block: bytes, layout: Layout) -> Iterator[tuple[Layout | None, bytes]]:
    """Exports joined with `cat` have a header each. The lines under each, and those before any."""
    header, position, end = None, 0, 0
    # A table's id may be named "id", which is in too many words.
    timed = (
        was
        for name, was in zip(layout.names, layout.written, strict=False)
        if name in columns.TIMES
    )
    word = next((word for was in timed for word in _WORD.findall(was)), "jobid")
    for at in _places(block, word.encode()):
        if at < end:
            continue
        start, end = block.rfind(b"\n", 0, at) + 1, block.index(b"\n", at) + 1
        if end - start < limits.LINE_BYTES and (
            found := from_header(block[start : end - 1].decode())
        ):
            yield header, block[position:start]
            header, position = found, end
    yield header, block[position:]


def _places(block: bytes, word: bytes) -> list[int]:
    """Where these letters are, in any case. `bytes.lower` and `find` take four times as long."""
    whole, last, found = np.frombuffer(block, np.uint8), len(word) - 1, []
    for start in range(0, len(block), _CACHED_BYTES):
        letters = whole[start : start + _CACHED_BYTES + last] | 0x20
        likely = (letters[:-last] == word[0]) & (letters[last:] == word[last])
        found += [start + int(at) for at in np.flatnonzero(likely)]
    return [at for at in found if block[at : at + len(word)].lower() == word]


def _last_job(block: bytes, layout: Layout) -> int | None:
    """Where the last job starts that follows a whole row of another; 0 if none does.

    None where the block ends in far more lines than a row can have, and none of them is one.
    """
    end, later, strays = len(block), None, 0
    id, has_text = re.compile(f" *{layout.id_pattern} *"), any(map(columns.is_free, layout.names))
    while end and layout.id in layout.used:
        start = block.rfind(b"\n", 0, end - 1) + 1
        cells = layout.split(block[start : end - 1].decode())
        whole = len(cells) == len(layout.names)
        row = id.fullmatch(cells[layout.used[layout.id]]) if whole else None
        if row and later and not later[2] and row[1] != later[1]:
            return end
        # Only steps, and rows with the delimiter in a name, come in long series within one job.
        has_id = has_text and len(cells) > len(layout.names) and any(map(id.fullmatch, cells))
        strays = 0 if has_id or (row and row[2]) else strays + 1
        if strays > _MOST_STRAYS:
            return None
        end, later = start, row
    return 0


def _is_whole(line: str, layout: Layout) -> bool:
    """Whether a last line with no newline gives the same figures as it will when it has one."""
    cells, last = layout.split(line), layout.names[-1]
    if from_header(line):
        return True
    if len(cells) < len(layout.names):
        return False
    if last == "state":
        return cells[-1].split(" ")[0] in values.STATES
    if last == "jobname" or layout.used.get(last) != len(layout.names) - 1:
        return True
    closed = layout.quotes and line.endswith('"') and line.count('"') % 2 == 0
    epoch = last in columns.TIMES and re.fullmatch("[0-9]{10}", cells[-1])
    return bool(closed or epoch or _COMPLETE.fullmatch(cells[-1]))


def _with_known_units(layout: Layout, block: bytes) -> Layout:
    """Leave out a job table's lengths that are bare numbers, whose unit could be any."""
    if not layout.written:
        return layout
    rows = map(layout.split, block[:16_384].decode(errors="replace").split("\n"))
    whole = [cells for cells in rows if len(cells) == len(layout.names)]
    names = (
        f"{name}_"
        if name in ("elapsed", "timelimit")
        and any(_BARE_NUMBER.fullmatch(row[at]) for row in whole)
        else name
        for at, name in enumerate(layout.names)
    )
    return replace(layout, names=tuple(names))


def _with_date_order(layout: Layout, block: bytes, options: Options) -> Layout:
    """One order for the whole table, so that no month is read in part."""
    positions = [layout.used[name] for name in columns.TIMES if name in layout.used]

    def stamps(text: bytes) -> Iterator[str]:
        for cells in map(layout.split, text.decode(errors="replace").split("\n")):
            if len(cells) == len(layout.names):
                yield from (cells[position] for position in positions)

    sample = block if layout.quotes else block[:2048]
    if not (example := next(filter(times.OPEN_DATE.match, stamps(sample)), None)):
        return layout
    if order := times.date_order_of(stamps(block)) or options.date_order:
        return replace(layout, date_order=order)
    raise NotALog(
        f'sacct output in which "{example[:30]}" could have the day or the month first; '
        "pass --date-order day-first or month-first"
    )
