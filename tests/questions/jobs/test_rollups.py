"""The sums that are kept for each partition give the figures of the runs themselves."""

import random
from datetime import datetime

import pytest
from polars.testing import assert_frame_equal
from pytest import approx

from clusteruse.fields import METRICS, WAIT_METRICS
from clusteruse.query import Query
from clusteruse.questions import grouping, jobs, rollups
from clusteruse.settings import Settings
from clusteruse.site import Site
from clusteruse.timeline import run_levels
from clusteruse.windows import Window
from tests.support.job_records import HOUR, TEN
from tests.support.logs import load
from tests.support.partitions import DAY, HEADER, append, daily, make_small, row

SUMMED = tuple(key for key, metric in METRICS.items() if rollups._is_summed(metric))


@pytest.fixture(autouse=True)
def small(monkeypatch):
    make_small(monkeypatch)


def calls_of(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or function(*given))
    return calls


@pytest.mark.parametrize("metrics", [SUMMED, tuple(WAIT_METRICS)], ids=["sums", "waits"])
def test_any_window_filter_and_grouping(tmp_path, monkeypatch, metrics):
    rng, rows = random.Random(1), []
    for number in range(40):
        start, own = TEN + number * DAY, {"user": f"u{number % 4}", "cluster": rng.choice("cd")}
        state, started, end = rng.choice(
            [("COMPLETED", start, start + rng.randrange(9 * DAY))] * 3
            + [
                ("FAILED", start, start + HOUR),
                ("RUNNING", start, None),
                ("CANCELLED", None, start),
            ]
        )
        line = row(
            number, start - rng.randrange(DAY), started, end, rng.randint(1, 99), state, **own
        )
        rows.append(line.rpartition("|")[0] + "|\n" if number % 4 == 3 else line)
    append(tmp_path / "jobs.txt", HEADER + "".join(rows))
    dataset = load(tmp_path)
    built = calls_of(monkeypatch, rollups, "_sums" if metrics is SUMMED else "_waits")
    for by in [(), ("user",), ("size",), ("week", "state"), ("bar", "queue"), ("cluster",)] * 2:
        query = Query(
            cluster=rng.choice([None, "c"]),
            window=rng.choice([None, Window(datetime(2024, 3, 9, 7), datetime(2024, 4, 2, 5))]),
            metrics=metrics,
            by=by,
            where=rng.choice([{}, {"user": ["u1", "u3"]}, {"state": ["COMPLETED"]}]),
            running=rng.random() < 0.5,
        )
        quick = jobs.ask(dataset, query).frame
        with monkeypatch.context() as patch:
            patch.setattr(grouping, "rolled_up", lambda *_: None)
            assert_frame_equal(quick, jobs.ask(dataset, query).frame)
    assert built


def test_an_append_sums_only_the_last_partitions_again(tmp_path, monkeypatch):
    append(log := tmp_path / "jobs.txt", HEADER + daily(range(60)))
    site = Site(Settings(logs=(log,)))
    sums, chunks = (
        calls_of(monkeypatch, rollups, "_sums"),
        calls_of(monkeypatch, run_levels, "_summed"),
    )

    def core_hours(**where):
        dataset = site.refresh()
        runs = dataset.runs()
        level = dataset.timeline(dataset.choose()).accounting.levels["cpu_used"]
        idle = level.zeros()
        total = jobs.ask(dataset, Query(metrics=("core_hours",), where=where)).total["core_hours"]
        assert len(idle[0]) == round(total / 6) and runs.jobs.kept_as["runs"] == len(idle[0])
        return total

    assert core_hours() == core_hours(user=["ana"]) == approx(360)
    assert (len(sums), len(chunks)) == (5, 5)
    append(log, daily([60]))
    assert core_hours() == approx(366)
    assert len(sums) <= 5 + 2 and len(chunks) <= 5 + 3
