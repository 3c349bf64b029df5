"""Reading small accounting logs as far as their records, before any are settled."""

import tempfile
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import polars as pl
from hypothesis import strategies as st

from logparse.batch import Content, Options, Origin, Text
from logparse.catalog import Catalog
from logparse.jobs.pieces import records_of
from logparse.jobs.reconcile import reconcile

TEN = 1_709_287_200  # 2024-03-01 10:00 UTC
HOUR = 3600
GB = 1 << 30

names = st.text("abcXYZ019_-é", min_size=1, max_size=40).map("x{}".format)
runs = st.fixed_dictionaries(
    {
        "user": names,
        "name": names,
        "wait": st.integers(0, 10**6),
        "run": st.integers(1, 10**6),
        "nodes": st.integers(1, 5),
        "each": st.integers(1, 128),
    }
)


def at(hour, minute=0, second=0):
    return datetime(2024, 3, 1, hour, minute, second)


class Read(NamedTuple):
    records: pl.DataFrame
    problems: list[tuple[int, str, str]]
    members: list

    def __call__(self, *columns):
        """One column's values, or the rows of several."""
        found = self.records.select(columns)
        return found.rows() if len(columns) > 1 else found.to_series().to_list()

    def seconds(self):
        """Each record's wait and run time."""
        spans = (pl.col("start") - pl.col("submit"), pl.col("end") - pl.col("start"))
        return self.records.select(span.dt.total_seconds() for span in spans).rows()


def with_records(lines):
    """The parsed lines of accounting, with the records of all their pieces as `rows`."""
    pieces = [(file, piece) for file, member in enumerate(lines.members) for piece in member.pieces]
    return lines._replace(rows=records_of(pieces, lines.records).drop("block"))


def _parsed(path, fields):
    catalog = Catalog([path], Options(fields=tuple(fields.items())))
    catalog.update()
    return catalog.lines()[0]["jobs"]


def reconciled(path, **fields):
    return reconcile(_parsed(path, fields))


def read_files(*contents, **fields):
    with tempfile.TemporaryDirectory() as folder:
        for number, content in enumerate(contents):
            data = content if isinstance(content, bytes) else content.encode()
            Path(folder, f"{number:04}").write_bytes(data)
        found = with_records(_parsed(folder, fields))
    return Read(found.rows, found.problems.select("line", "kind", "reason").rows(), found.members)


def read(*lines, **fields):
    return read_files("".join(f"{line}\n" for line in lines), **fields)


def claims(reader, text):
    """Whether a reader takes this text. One that does not must leave the blocks alone."""
    blocks = iter([text.encode()])
    if reader.pieces(Content(text.encode(), blocks, Options(), Origin("", 0))) is not None:
        return True
    assert next(blocks) == text.encode()
    return False


@st.composite
def mangled(draw, lines, marks):
    """Pieces of these lines, with slips, cuts and other lines' tails."""
    rng = draw(st.randoms(use_true_random=True))
    marks = [*marks, "", " ", "\0", "é", "#", "-", "9" * 25, "1e999", "nan"]

    def one():
        line = rng.choice(lines)
        for _ in range(rng.choice([0, 1, 1, 2, 5])):
            cut = rng.randrange(len(line) + 1)
            tail = rng.choice([line[cut:], line[cut + 1 :], line[cut + 9 :], "", rng.choice(lines)])
            line = line[:cut] + rng.choice(marks) + tail
        return line

    return [[one() for _ in range(rng.choice([1, 3, 80]))] for _ in range(3)]


def check_accounted_for(format, pieces):
    """No line is both used and rejected, and a piece gives the same alone as among others."""

    def parse(*chosen):
        text = Text(format)
        for file, lines in enumerate(chosen):
            text.add(file, "".join(f"{line}\n" for line in lines).encode())
        return format.parse(text)

    together, last = parse(*pieces), parse(pieces[-1])
    rejected = together.problems.filter(kind="rejected")["line"].to_list()
    used = together.rows["line"].to_list()
    assert together.ends[-1] == sum(map(len, pieces))
    assert len({*used, *rejected}) == len(used) + len(rejected) <= sum(together.counted)
    passed = [line for _, numbers in together.passed for line in numbers]
    assert (
        len({*used, *rejected, *passed}) == len(used + rejected + passed) == sum(together.counted)
    )
    assert used == sorted(used)
    first = together.ends[-2]
    for among, alone in zip(together[:2], last[:2], strict=True):
        moved = among.filter(pl.col("line") >= first).with_columns(pl.col("line") - first)
        assert moved.rows() == alone.rows()
