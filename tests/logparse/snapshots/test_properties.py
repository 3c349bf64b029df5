"""Seeded properties of the readers."""

from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from logparse import read
from logparse.batch import Text
from logparse.snapshots import fast_path
from logparse.snapshots.reader import SnapshotFormat, parse_batch
from logparse.snapshots.reconcile import last_written
from tests.support.logs import load, steady, write

KEYS = ["cpu_used", "CPU_Total", "jobs_held", "cpu_percent", "power", "text", "queue", "host"]
STAMPS = ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S+02:00", "%d/%m/%Y %H:%M", "%H:%M", "%s"]
SEPARATORS = [", ", ",", " ", ";", "\t", " | "]
ODD_VALUES = [
    *("", "-1", "+5", "-0", "007", "1e3", ".5", "5.", "15.906", "1,234", "4,5", "1 000", " 5"),
    *("inf", "nan", "x", "x y", "5%", "5=6", '"5"', "2147483648", "1_0", "0x1", "٣", "5 # c"),
]
ODD_TEXT = [*"=,;| \t%\"'#.-+:e09xé\0", "cpu_used=", " <unfinished>"]


@st.composite
def layouts(draw):
    keys = draw(st.lists(st.sampled_from(KEYS), min_size=0, max_size=5, unique=True))
    keys = draw(st.permutations([*keys, "nodes_total"]))
    usual = {"cpu_percent": ["47.97%", "47,97%", "%"], "queue": ["gpu"], "host": ["n1"]}
    values = [draw(st.sampled_from(usual.get(key, ["12", '"12"', ""]))) for key in keys]
    return draw(st.sampled_from(STAMPS)), draw(st.sampled_from(SEPARATORS)), keys, values


@st.composite
def texts(draw):
    """Runs of like lines, some with another value or with a slip of the keyboard."""
    rng, lines = draw(st.randoms(use_true_random=True)), []
    for stamp, separator, keys, usual in draw(st.lists(layouts(), min_size=1, max_size=3)):
        for number in range(150):
            values = [rng.choice(ODD_VALUES) if rng.random() < 0.06 else value for value in usual]
            time = datetime(2024, 3, 1) + timedelta(hours=7 * number)
            line = separator.join([time.strftime(stamp), *map("{}={}".format, keys, values)])
            if rng.random() < 0.25:
                at = rng.randrange(len(line) + 1)
                line = line[:at] + rng.choice(["", *ODD_TEXT]) + line[at + rng.randrange(3) :]
            lines.append(line)
    return lines


@pytest.mark.slow
@settings(max_examples=120)
@given(texts())
def test_the_fast_path_and_the_general_reader_give_the_same_frames(lines):
    text = Text(SnapshotFormat())
    text.add(0, "".join(f"{line}\n" for line in lines).encode())
    fast, general = (parse_batch(text, fast=way) for way in (True, False))
    assert_frame_equal(fast.rows, general.rows, check_column_order=False, check_exact=True)
    assert_frame_equal(fast.problems, general.problems, check_row_order=False)
    assert fast.counted == general.counted


def test_the_fast_path_takes_any_steady_layout():
    """Or the property above would compare the general reader with itself."""
    lines = [
        *steady("2024-03-01", 100, pairs="cpu_total=9, queue=gpu, cpu_percent=1,5%, host=n1"),
        *[f'{1709251500 + n}|Jobs_Held="{n}"|cpu_used=' for n in range(100)],
    ]
    found, rest = fast_path.read_lines(pl.DataFrame({"text": lines}).with_row_index("line"))
    assert ([frame.height for frame in found], rest.height) == ([100, 100], 0)


@pytest.mark.slow
@settings(max_examples=30)
@given(texts(), st.binary(max_size=200))
def test_every_line_is_accounted_for(tmp_path_factory, lines, junk):
    folder = tmp_path_factory.mktemp("logs")
    log = write(folder / "2024-03-01.log", "2024-03-01 00:00, cpu_used=1", *lines)
    (folder / "junk").write_bytes(junk)
    snapshots = load(log, folder).snapshots
    total, *parts = snapshots.counts.values()
    written = sum(not line.lstrip(' \t\0,;|"').startswith("#") for line in lines)
    assert total == sum(parts) == 1 + written
    listed = snapshots.problems.filter(pl.col("kind") != "warning")["line"]
    assert len(listed) == snapshots.counts["conflicts"] + snapshots.counts["rejected"]
    assert not set(listed) & set(snapshots.samples["line"])


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 2**31 - 1), st.floats(0, 100)), min_size=1, max_size=60),
    st.sampled_from(SEPARATORS),
)
def test_values_come_back_as_written(tmp_path_factory, samples, separator):
    lines = [
        separator.join([str(1709251500 + n), f"cpu_percent={share!r}%", f"cpu_used={used}"])
        for n, (used, share) in enumerate(samples)
    ]
    found = load(write(tmp_path_factory.mktemp("logs") / "a", *lines)).snapshots.samples
    assert found.select("cpu_used", "cpu_percent").rows() == samples


@pytest.mark.slow
@settings(max_examples=10)
@given(texts())
def test_the_size_of_batches_changes_nothing(tmp_path_factory, lines):
    folder = tmp_path_factory.mktemp("logs")
    for start in range(0, len(lines), 100):
        write(folder / f"{start}.log", *lines[start : start + 100])
    whole, usual = load(folder).snapshots, read.BATCH_BYTES
    read.BATCH_BYTES = 1
    try:
        apart = load(folder).snapshots
    finally:
        read.BATCH_BYTES = usual
    assert_frame_equal(whole.samples, apart.samples)
    assert_frame_equal(whole.problems, apart.problems)


@given(st.lists(st.lists(st.integers(0, 30), max_size=12).map(sorted), max_size=8), st.booleans())
def test_the_last_row_of_each_time_is_kept(runs, with_series):
    times = [time for run in runs for time in run]
    rows = pl.DataFrame({"time": times}, {"time": pl.Int64}).with_row_index().with_columns(queue=1)
    samples, lost, kept = last_written(rows, ["queue"] if with_series else [])
    last = {time: index for index, time in enumerate(times)}
    assert samples.select("time", "index").rows() == sorted(last.items())
    assert sorted([*samples["index"], *lost["index"]]) == list(range(len(times)))
    assert kept["index"].to_list() == [last[time] for time in lost["time"]]
