"""Demand against capacity, and its trend."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from clusteruse.questions.planning.outlook import outlook_of
from clusteruse.windows import months_later
from tests.support.logs import cli, steady, write
from tests.support.planning import HOUR, Job, pairs, plan, write_jobs

FIRST = datetime(2024, 1, 1)


def test_demand_is_what_was_in_use_and_waited_for(tmp_path):
    log = write_jobs(tmp_path / "a", pairs(1, gpus=1))
    config = write(tmp_path / "settings" / "a.toml", "[[capacity]]\ncores = 4\ngpus = 4")
    found = plan(log, "--config", config)
    assert found["demand"]["cores"] == {
        "in_use": 4,
        "waiting": 2,
        "capacity": 4,
        "utilization_percent": 100,
        "over_percent": 50,
        "short_percent": 50,
    }
    assert (found["demand"]["gpus"]["waiting"], found["scarce"]) == (0.5, ["cores"])
    waits = {"wait_mean_s": 4 * HOUR, "wait_median_s": 4 * HOUR, "wait_p95_s": 7.6 * HOUR}
    assert found["waits"]["size"] == [pytest.approx({"size": "2-4 cores", "waits": 2, **waits})]


def test_waiting_beside_free_cores_is_no_scarcity(tmp_path):
    log = write_jobs(tmp_path / "a", pairs(1))
    assert plan(log, "--cores", 7)["scarce"] == []
    assert "many stood free" in " ".join(cli("plan", log, "--cores", 7).out.split())


def test_missing_days_give_no_verdict_unless_the_rest_is_enough(tmp_path):
    def said(*days):
        jobs = (job for job in pairs(10) if job.submit / 24 in days)
        return " ".join(cli("plan", write_jobs(tmp_path / "a", jobs), "--cores", 4).out.split())

    assert "Whether cores are scarce is unknown: no job is recorded as ending" in said(0, 9)
    assert "Cores are scarce" in said(0, 1, 2, 3, 6, 7, 8, 9)  # 64 of 232 hours


def test_snapshots_alone_give_demand_and_no_replay(tmp_path):
    lines = steady("2024-01-01 00:00", 24 * 8, 60, "cpu_used=90, cpu_total=100, cpu_queued=30")
    found = plan(write(tmp_path / "a", *lines))
    assert (found["demand"]["cores"]["waiting"], found["scarce"]) == (30, ["cores"])
    assert (found["outlook"]["cores"]["verdict"], found["outlook"]["cores"]["meets"]) == (
        "full",
        None,
    )
    assert found["replay"] is None
    assert "needs job accounting" in found["notes"][0]


def growing(path, months, missing=()):
    """100 cores in use in January 2024, and 10 more in each month after."""
    hours = [(months_later(FIRST, n) - FIRST).days * 24 for n in range(months + 1)]
    jobs = (
        Job(start, start, 24, 100 + 10 * n)
        for n in range(months)
        for start in range(hours[n], hours[n + 1], 24)
        if start // 24 not in missing
    )
    return write_jobs(path, jobs)


def test_a_steady_trend_meets_capacity_when_arithmetic_says(tmp_path):
    # 395 is passed 30 months on, and 445 after 35. Half of March 2024 is missing.
    log = growing(tmp_path / "a", 24, missing=range(60, 76))
    found = plan(log, "--cores", 395, "--model", "easy", "--period", "1w")["outlook"]["cores"]
    assert (found["verdict"], found["months"]) == ("meets_capacity", 23)
    assert found["meets"] == found["earliest"] == found["latest"] == "2026-07"
    assert found["growth_per_year"] == pytest.approx(120)
    assert found["backtest"]["error_percent"] == pytest.approx(0, abs=1e-6)
    planned = "[[capacity]]\ncores = 395\n[[capacity]]\ncores = 445\nfrom = 2026-03-01"
    config = write(tmp_path / "settings" / "a.toml", planned)
    assert (
        plan(log, "--config", config, "--model", "easy")["outlook"]["cores"]["meets"] == "2026-12"
    )


def outlook(use, capacity):
    starts = [months_later(FIRST, n) for n in range(len(use) + 37)]
    months = pl.DataFrame({"month": starts[: len(use)], "in_use": np.array(use, float)})
    ahead = dict.fromkeys(starts[len(use) :], float(capacity))
    return outlook_of(months.with_columns(capacity=pl.lit(float(capacity))), ahead)


@pytest.mark.parametrize(
    ("use", "capacity", "verdict"),
    [
        (range(100, 210, 10), 300, "too_little_history"),
        ([100, 120] * 12, 300, "no_growth"),
        (range(300, 60, -10), 400, "no_growth"),
        ([100] * 6 + [200] * 18, 300, "unreliable"),  # one step is no trend
        (range(100, 220, 10), np.nan, "no_capacity"),
        (range(100, 220, 10), 1000, "beyond_horizon"),
    ],
)
def test_no_date_is_given_without_grounds(use, capacity, verdict):
    found = outlook(use, capacity)
    assert (found.verdict, found.meets) == (verdict, None)


def test_the_backtest_forecasts_from_earlier_months_alone():
    # The line through the first 6, 7 or 8 months says 190, 200 and 210, and 200 comes each time.
    test = outlook([*range(100, 190, 10), 200, 200, 200], 1000).backtest
    assert (test.months_ahead, test.forecasts) == (4, 3)
    assert test.error_percent == pytest.approx(100 * 20 / 600)
    assert test.no_change_error_percent == pytest.approx(100 * (60 + 50 + 40) / 600)


def test_the_range_holds_about_nine_months_in_ten():
    rng, held = np.random.default_rng(1), []
    for _ in range(100):
        use = 100 + 5 * np.arange(48) + rng.normal(0, 10, 48)
        ahead = outlook(use[:24], 1000).forecast.drop_nulls("low")
        held += list((ahead["low"].to_numpy() <= use[24:]) & (use[24:] <= ahead["high"].to_numpy()))
    assert 0.86 < np.mean(held) < 0.97
