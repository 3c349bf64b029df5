import itertools

import numpy as np
import polars as pl
import pytest

from benchmarks.make_ranks import write_profiles
from clusteruse.demo.ranks import Training, write_ranks, write_traces
from clusteruse.recipes import Run
from clusteruse.recipes.builtin.slow_rank import SlowRank, Waiting, gap_chances, place_sum_chance
from tests.support.needs import ROOT
from tests.support.ranks import ascend, result

STEP_NS = 10**9


def suspects(folder, **choices):
    found = result("slow_rank", folder, **choices).tables
    return sorted(found["SlowRank"]["rank"]), found["SlowRankStages"]["verdict"].to_list()


def judged(arrivals, **options):
    """Of one group, from each rank's arrival by rank, step and collective, as shares of a step."""
    ranks, steps, turns = arrivals.shape
    durations = (STEP_NS * (arrivals.max(axis=0) - arrivals)).astype(np.int64) + 1000
    same = pl.DataFrame(
        {"round": np.repeat(range(steps), turns), "turn": np.tile(range(turns), steps)}
    ).with_columns(group=1, operation=1, turns=turns, group_size=ranks)
    parts = {
        rank: Waiting(
            pl.DataFrame({"step": range(steps), "exposed": own.sum(axis=1)}),
            same.hstack([pl.Series("duration_ns", own.ravel())]),
            STEP_NS,
        )
        for rank, own in enumerate(durations)
    }
    run = Run(dict.fromkeys(parts, 0), None, True)
    return sorted(SlowRank(**options).reduce(parts, run)["SlowRank"]["rank"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "job"),
    [
        (write_traces, {"tp": 8, "pp": 2, "dp": 4, "steps": 4}),
        (write_traces, {"tp": 1, "pp": 1, "dp": 64, "steps": 2}),
        (write_traces, {"tp": 8, "pp": 1, "dp": 8, "steps": 1}),
        (write_profiles, {"tp": 2, "pp": 4, "dp": 8, "steps": 5}),
    ],
)
def test_a_straggler_among_64_is_found_and_not_those_it_delays(tmp_path, write, job):
    write(tmp_path, Training(**job, slow_ranks={37: 1.15}))
    assert suspects(tmp_path)[0] == [37]


@pytest.mark.parametrize(
    ("pace", "found"), [(1.08, ([], ["undecided"])), (1.3, ([7], ["slow rank found"]))]
)
def test_one_late_collective_in_one_step_counts_only_if_very_late(tmp_path, pace, found):
    write_traces(tmp_path, Training(tp=1, pp=1, dp=16, steps=1, slow_ranks={7: pace}))
    assert suspects(tmp_path) == found


def overlapping(folder, delay, mark=0):
    """Steps of 2,000 µs whose 20 all-reduces run behind compute. Rank 3 starts late."""
    for rank in range(8):
        events, own = [], delay * (rank == 3)
        for step, start in enumerate(range(1000, 17_000, 2000)):
            events += [("step", step, start - mark, start - mark + 2000)]
            events += [("compute", "mm", start + own, start + own + 1900)]
            for ready in range(start + 95, start + 1901, 95):
                events += [("allreduce", f"a{ready}", ready + own, ready + delay + 5, "g")]
        ascend(folder, rank, *events)


@pytest.mark.parametrize(("delay", "late"), [(10, []), (80, [(3, 80_000, 4)])])
def test_a_delay_counts_once_however_many_collectives_it_shows_in(tmp_path, delay, late):
    overlapping(tmp_path, delay)
    found = result("slow_rank", tmp_path).tables["SlowRank"]
    assert found.select("rank", "latePerStepNs", "latePercent").rows() == late


def test_a_late_collective_past_the_border_of_its_step_still_meets_the_others(tmp_path):
    overlapping(tmp_path, 80, mark=60)
    found = result("slow_rank", tmp_path).tables["SlowRank"]
    assert found.select("rank", "collectives", "votes").rows() == [(3, 160, 160)]


def test_two_stragglers_are_found_and_none_of_their_partners_once_they_are_left_out(tmp_path):
    write_traces(tmp_path, Training(tp=4, pp=1, dp=4, layers=2, slow_ranks={5: 1.3, 14: 1.15}))
    assert suspects(tmp_path)[0] == [5, 14]
    assert suspects(tmp_path, ranks=set(range(16)) - {5, 14}) == ([], ["none found"])


def test_a_rank_that_waits_for_the_stage_before_is_not_slow(tmp_path):
    for rank in range(4):
        events, received = [], 40 if rank == 2 else 10
        for step, start in enumerate(range(0, 800, 100)):
            events += [
                ("step", step, start, start + 100),
                ("recv", "r", start, start + received, f"pipe{rank}"),
                ("compute", "mm", start + received, start + received + 50),
                ("allreduce", "a", start + received + 50, start + 95, "g"),
            ]
        ascend(tmp_path, rank, *events)
    assert suspects(tmp_path, tp=1, pp=1, dp=4) == ([], ["none found"])


def test_ranks_of_two_runs_are_not_compared(tmp_path):
    job = Training(tp=1, pp=1, dp=8, steps=2, layers=1)
    write_traces(tmp_path / "later", job, start=1_760_000_000)
    write_traces(tmp_path / "both", job)
    for path in sorted((tmp_path / "later").iterdir())[:2]:
        path.replace(tmp_path / "both" / path.name)
    assert suspects(tmp_path / "both") == ([], ["not one run"])
    summary = result("cluster_time_summary", tmp_path / "both")
    assert summary.tables["ClusterTimeSummary"]["communicationWaitStageTime"].count() == 0
    assert "ranks 2-7 ends long before" in summary.notes[0]


@pytest.mark.slow
def test_a_slower_stage_is_no_straggler(tmp_path):
    write_traces(tmp_path, Training(tp=2, pp=4, dp=8, steps=5, layers=2, slow_stages={2: 1.5}))
    assert suspects(tmp_path) == ([], ["none found"] * 4)
    verdicts = ["none found", "too few ranks to judge"]
    assert suspects(tmp_path, ranks=range(19)) == ([], verdicts)


def test_a_pipeline_of_unknown_stages_is_not_judged(tmp_path):
    write_traces(tmp_path, Training(tp=1, pp=4, dp=2, layers=1, slow_stages={2: 1.5}))
    for path in tmp_path.iterdir():
        path.write_text(path.read_text().replace("distributed_args", "other"))
    assert suspects(tmp_path) == ([], ["stages unknown"])


def test_the_demo_and_the_sample(tmp_path):
    write_ranks(tmp_path, 1_750_000_000)
    assert suspects(tmp_path)[0] == [13]
    assert suspects(ROOT / "log/sample/ranks") == ([2], ["slow rank found"])


def test_the_evidence(tmp_path):
    for rank in range(4):
        events = []
        for step, start in enumerate(range(0, 800, 100)):
            events += [
                ("step", step, start, start + 100),
                ("allreduce", "a", start + (30 if rank == 3 else 10), start + 40, "g"),
                ("allreduce", "b", start + 50, start + 60, "g"),  # a tie
                ("recv", "r", start + 60, start + 95, "g"),
            ]
        ascend(tmp_path, rank, *events)
    found = result("slow_rank", tmp_path, tp=1, pp=1, dp=4).tables
    assert found["SlowRank"].rows() == [(3, 0, 8, 8, 16, 8, 2, 20_000, 20, 4 / 4**8)]
    assert found["SlowRankStages"].rows() == [(0, 4, 8, 16, "rank sum", "slow rank found")]


@pytest.mark.parametrize("steps", [1, 8])
def test_a_whole_slow_node(steps):
    arrivals = np.random.default_rng(1).normal(0, 1e-4, (64, steps, 10))
    arrivals[8:16] += 0.01
    assert judged(arrivals) == list(range(8, 16))


@pytest.mark.parametrize("steps", [1, 8])
def test_ties_tiny_offsets_and_one_hiccup_accuse_nobody(steps):
    arrivals = np.zeros((16, steps, 1000))
    assert judged(arrivals) == []
    arrivals[3] += 1e-6
    assert judged(arrivals) == []
    assert judged(arrivals, min_percent=0) == [3]
    arrivals[5, 0, 0] = 0.09
    assert judged(arrivals) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ranks", "steps", "collectives", "trials", "tail"),
    [
        (4, 10, 3, 100, "standard_cauchy"),
        (8, 8, 250, 60, "standard_cauchy"),
        (8, 1, 2000, 50, "standard_exponential"),
        (8, 1, 5, 300, "standard_exponential"),
        (1024, 3, 2, 8, "standard_cauchy"),
    ],
)
def test_false_alarms_are_rare_without_any_floor(ranks, steps, collectives, trials, tail):
    """A rank's collectives in a step share one delay, which would fool a count of votes."""
    random, alarms = np.random.default_rng(ranks + steps), 0
    for _ in range(trials):
        shared = getattr(random, tail)((ranks, steps, 1)).clip(-1e4, 1e4)
        arrivals = 1e-5 * (shared + random.normal(0, 0.3, (ranks, steps, collectives)))
        alarms += bool(judged(arrivals, min_percent=0, alpha=0.05))
    assert alarms <= 0.05 * trials + 2 * (0.05 * trials) ** 0.5


def test_the_chance_of_a_sum_of_places():
    sums = [sum(dice) for dice in itertools.product(range(1, 6), repeat=4)]
    for total in range(4, 13):
        assert place_sum_chance(total, 4, 5) == sum(each <= total for each in sums) / 5**4


@pytest.mark.parametrize("ranks", [4, 16])
def test_the_chance_of_a_gap(ranks):
    scores = -np.sort(-np.random.default_rng(0).exponential(1e6, (10_000, ranks)))
    alarms = sum(min(gap_chances(own)) <= 0.01 for own in scores.tolist())
    assert 60 <= alarms <= 125
