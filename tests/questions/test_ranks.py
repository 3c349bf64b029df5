"""What the Ranks page works out from the recipes' tables."""

import polars as pl
import pytest

from clusteruse.demo.ranks import Training, write_traces
from clusteruse.questions.ranks import deviations, question, step_split, verdict, with_shares
from tests.support.logs import load
from tests.support.ranks import result, trace


def even(ranks, per_stage, count):
    """Each stage computes a millisecond longer than the one before, in steps of 100."""
    rows = [(r, r // per_stage, s) for r in range(ranks) for s in range(count)]
    times = pl.DataFrame(rows, ["rank", "stage", "step"], orient="row")
    return times.with_columns(
        compute=50.0 + pl.col("stage"), communication=50.0 - pl.col("stage"), free=0.0, total=100.0
    )


def test_one_slow_step_of_one_rank_among_a_thousand_keeps_its_value():
    planted = (pl.col("rank") == 517) & (pl.col("step") == 70)
    times = even(1020, 102, 100).with_columns(pl.col("compute") + 30 * planted)
    cells = deviations(times, "compute")
    # Stage 5 starts at 510, in columns of 8 ranks and rows of 4 steps.
    odd = cells.filter(pl.col("percent") != 0)
    assert odd.select("rank", "step", "time", "percent").rows() == [(517, 70, 85, 30)]
    assert odd.select("left", "right", "top", "bottom").rows() == [(510, 518, 68, 72)]
    assert cells.height == 10 * 13 * 25
    assert (cells["left"] // 102 == (cells["right"] - 1) // 102).all()


def test_the_mean_step_leaves_out_a_part_that_is_unknown():
    times = even(4, 2, 3)
    assert step_split(times) == (4, 2, 3, 100, {"compute": 50.5, "communication": 49.5, "free": 0})
    unknown = times.with_columns(communication=pl.when(pl.col("rank") > 0).then("communication"))
    assert list(step_split(unknown).percents) == ["compute", "free"]


def test_each_sum_has_its_share_of_all():
    assert with_shares(pl.DataFrame({"SumNs": [6e6, 2e6]})).rows() == [(6, 75), (2, 25)]


@pytest.mark.parametrize(
    ("ranks", "step", "sizes", "asked", "faults"),
    [
        ("0, 2-3", "7", "2 x 1 x 2", ((0, 2, 3), 7, (2, 1, 2)), 0),
        ("", "", " ", (None, None, ()), 0),
        ("3-1", "seven", "2,0,2", (None, None, ()), 3),
        ("9", "9" * 30, "2,2", (None, None, ()), 3),
    ],
)
def test_filters_as_typed(tmp_path, ranks, step, sizes, asked, faults):
    trace(tmp_path / "a.json", 0)
    (job,) = load(tmp_path).profiles.rank_jobs().values()
    read, said = question(job, ranks, step, sizes)
    assert (read[1:], len(said)) == (asked, faults)


def test_jobs_are_named_below_the_log_folder_or_get_pseudonyms(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTERUSE_ANONYMIZE_KEY", "k" * 32)
    trace(tmp_path / "ann" / "run" / "a.json", 0)
    trace(tmp_path / "bob" / "a.json", 0)
    assert sorted(load(tmp_path).profiles.rank_jobs()) == ["ann/run", "bob"]
    hidden = load(tmp_path, anonymize=True).profiles.rank_jobs()
    assert [part[:5] for name in hidden for part in name.split("/")] == ["file-"] * 3


def test_a_stage_that_cannot_be_judged_is_not_called_healthy(tmp_path):
    write_traces(tmp_path, Training(tp=1, pp=2, dp=4, steps=2, layers=1))
    assert verdict(result("slow_rank", tmp_path, ranks=range(6))) == (
        "**No rank stands out** from its stage. "
        "No verdict on 1 of 2 stages: too few ranks to judge."
    )
    assert verdict(result("slow_rank", tmp_path, ranks=range(2))).startswith("**No verdict")


def test_a_doubt_is_not_called_healthy(tmp_path):
    write_traces(tmp_path, Training(tp=1, pp=1, dp=16, steps=1, slow_ranks={7: 1.08}))
    assert verdict(result("slow_rank", tmp_path)).startswith("**Undecided")
