"""However runs are cut or grouped, the parts add up to what plain arithmetic gives."""

import tempfile
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.query import Query
from clusteruse.questions import jobs, usage
from clusteruse.timeline.levels import levels_of
from clusteruse.timeline.resample import resample, step_for
from clusteruse.windows import Window, period_window
from tests.support.logs import load, write

ORIGIN = 1_729_900_800  # 26 October 2024, the day before Europe's clocks go back
_OFFSETS = st.one_of(st.integers(0, 40).map(lambda h: h * 3600), st.integers(0, 70 * 86_400))
_JOBS = st.lists(
    st.fixed_dictionaries(
        {
            "start": _OFFSETS,
            "length": st.one_of(st.just(0), _OFFSETS),
            "pace": st.sampled_from([1, 1, 0.5]),
            "cores": st.sampled_from([1, 3, 64, 5000]),
            "user": st.sampled_from(["ana", "ben", "cy", "di", ""]),
            "state": st.sampled_from(["COMPLETED", "FAILED", "never"]),
        }
    ),
    min_size=1,
    max_size=12,
)


def row(number, job):
    start, end = ORIGIN + job["start"], ORIGIN + job["start"] + job["length"]
    elapsed = int(job["length"] * job["pace"])
    if job["state"] == "never":
        return f"{number}|{job['user']}|CANCELLED|None|{end}|0|{job['cores']}|00:00:00"
    paused = timedelta(seconds=job["length"] - elapsed)
    suspended = f"{paused.days}-{datetime.min + paused:%H:%M:%S}"
    return (
        f"{number}|{job['user']}|{job['state']}|{start}|{end}|{elapsed}|{job['cores']}|{suspended}"
    )


def core_hours(listed, first, last):
    total = 0
    for job in (job for job in listed if job["state"] != "never" and job["length"]):
        inside = min(job["start"] + job["length"], last) - max(job["start"], first)
        total += job["cores"] * int(job["length"] * job["pace"]) * max(inside, 0) / job["length"]
    return total / 3600


def instant(offset):
    return datetime(1970, 1, 1) + timedelta(seconds=ORIGIN + offset)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    _JOBS,
    st.lists(_OFFSETS, min_size=2, max_size=2, unique=True).map(sorted),
    st.sampled_from([None, "Europe/Berlin", "Asia/Kathmandu"]),
)
def test_buckets_and_groups_sum_to_the_total(listed, ends, zone):
    with tempfile.TemporaryDirectory() as folder:
        header = "JobID|User|State|Start|End|ElapsedRaw|NCPUS|Suspended"
        rows = [row(number, job) for number, job in enumerate(listed, 1)]
        write(Path(folder, "a"), header, *rows)
        write(Path(folder, "b"), header, *rows[::2])
        dataset = load(Path(folder), timezone=zone)
    series, window = dataset.timeline(dataset.choose()), Window(*map(instant, ends))
    right = pytest.approx(core_hours(listed, *ends), rel=1e-9, abs=1e-6)

    def asked(window, **more):
        return jobs.ask(dataset, Query(window=window, **more))

    total = asked(window).total
    assert total["core_hours"] == right
    for by in ("user", "state", "size", "month"):
        found = asked(window, by=(by,)).frame
        assert found["core_hours"].sum() == right
        assert found["jobs"].sum() == total["jobs"]
    bars = asked(window, metrics=("core_hours",), by=("bar", "user"), top=2)
    assert bars.frame["core_hours"].sum() == right
    assert (usage.ask(dataset, Query(window=window)).total["core_hours"] or 0) == right

    drawn = resample(series, window, step_for(series, window), ["cpu_used"]).rows
    first, last = max(window.start, series.first), min(window.end, series.end)
    edges = [min(max(time, first), last) for time in (*drawn["time"], window.end)]
    lengths = ((b - a) / timedelta(hours=1) for a, b in pairwise(edges))
    assert sum(h * (mean or 0) for h, mean in zip(lengths, drawn["cpu_used"], strict=True)) == right

    whole = period_window(series, "all")
    assert asked(whole).total["jobs"] == len(listed)
    cuts = [instant(-10), window.start, window.end, instant(10**8)]
    assert sum(asked(Window(*part)).total["jobs"] for part in pairwise(cuts)) == len(listed)


@pytest.mark.parametrize("count", [0, 1, 31, 32, 33, 700])
def test_a_level_equals_a_count_made_tick_by_tick(count):
    rng = np.random.default_rng(count)
    since, cores = rng.integers(0, 5000, count), rng.integers(1, 99, count).astype(np.int32)
    until = since + rng.integers(1, 400, count)
    ticks = np.zeros(6000)
    for a, b, weight in zip(since, until, cores, strict=True):
        ticks[a:b] += weight
    level = levels_of(since, until, {"cores": cores})["cores"]
    edges = np.unique(rng.integers(0, 6000, 80))
    parts = [ticks[a:b] for a, b in pairwise(edges)]
    for found, statistic in zip(level.over(edges), (np.mean, np.min, np.max), strict=True):
        assert found == pytest.approx([statistic(part) for part in parts])
    assert list(level.at(edges)) == list(ticks[edges])
