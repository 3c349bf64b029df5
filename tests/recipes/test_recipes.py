"""The sums and the breakdown, on times that can be added by eye."""

import statistics

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.demo.ranks import Training, write_traces
from clusteruse.recipes import find_jobs, run_recipes, workers
from clusteruse.recipes.builtin.events import union_length
from clusteruse.recipes.builtin.sums import pooled, tally
from tests.support.ranks import ascend, event, result, rows, trace

WAITS = "rank", "communicationWaitStageTime", "communicationTransmitStageTime"


def summary(path, *columns, **choices):
    return rows("cluster_time_summary", path, "ClusterTimeSummary", *columns, **choices)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 15), st.booleans()), min_size=1))
def test_a_union_is_the_set_of_its_instants(spans):
    table = pl.DataFrame(
        [(start, start + length, chosen) for start, length, chosen in sorted(spans)],
        ["start_ns", "end_ns", "chosen"],
        orient="row",
    )
    instants = {
        t for start, length, chosen in spans if chosen for t in range(start, start + length)
    }
    assert table.select(union_length(pl.col("chosen"))).item() == len(instants)


@pytest.mark.slow
@settings(max_examples=50)
@given(st.lists(st.lists(st.integers(0, 9) | st.integers(0, 10**12), min_size=1), min_size=2))
def test_pooled_statistics_are_those_of_all_events(ranks):
    tallies = [
        tally(pl.DataFrame({"op": None, "duration_ns": own}).cast({"op": pl.String}), ["op"])
        for own in ranks
    ]
    every = [duration for own in ranks for duration in own]
    quartiles = statistics.quantiles(every, method="inclusive")
    wanted = (len(every), statistics.mean(every), statistics.stdev(every), min(every), *quartiles)
    (found,) = pooled(pl.concat(tallies), ["op"]).drop("op").rows()
    assert found == pytest.approx((*wanted, max(every), sum(every)), rel=1e-9)


def test_one_step(tmp_path):
    ascend(
        tmp_path,
        0,
        ("step", 7, 0, 120),
        ("compute", "A", 10, 40),
        ("compute", "B", 20, 50),
        ("allreduce", "sum", 45, 70, "g"),
        ("memory", "", 65, 75),
        ("recv", "receive", 80, 100, "p"),
    )
    assert summary(tmp_path, pl.all()) == [(0, 7, 120, 40, 40, 5, 45, 5, None, None, 10, 5)]
    own = rows("step_trace_time", tmp_path, "StepTraceTime", pl.all())
    assert own == [(0, None, None, "7", 40, 40, 5, 45, 10, 70, 20, 20, 10)]
    assert rows("compute_op_sum", tmp_path, "ComputeOpAllRankStats", "StdNs") == [(None,)] * 2


def test_the_deviation_of_host_calls(tmp_path):
    ascend(tmp_path, 0, ("host", "call", 0, 1), ("host", "call", 0, 3))
    ascend(tmp_path, 1, ("host", "call", 0, 5))
    assert rows("cann_api_sum", tmp_path, "CannApiSum", "StdNs") == [(2000,)]
    assert rows("cann_api_sum", tmp_path, "CannApiSumRank", "StdNs") == [(1414.2,), (None,)]


def test_steps_hold_what_starts_in_them(tmp_path):
    kernels = [("compute", "A", *times) for times in ((0, 1), (10, 14), (20, 28), (40, 56))]
    ascend(tmp_path, 0, ("step", 5, 0, 10), ("step", 6, 10, 20), *kernels)
    ascend(tmp_path, 1, ("step", 5, 0, 10), *kernels[:1])
    assert summary(tmp_path, "rank", "step", "computation") == [(0, 5, 1), (0, 6, 12), (1, 5, 1)]
    (note,) = result("cluster_time_summary", tmp_path).notes
    assert note == "In rank 0, up to 16.000 µs of device work belongs to no step and is left out."
    sixth = result("compute_op_sum", tmp_path, step=6)
    assert sixth.tables["ComputeOpAllRankStats"]["SumNs"].to_list() == [12_000]
    assert (sixth.left_out, sixth.steps) == ({1: "it has only steps 5"}, (5, 6))
    unknown = result("compute_op_sum", tmp_path, step=9)
    assert unknown.tables["ComputeOpAllRankStats"]["SumNs"].to_list() == [30_000]
    assert unknown.notes == ("There is no step 9, so everything is shown; the steps are 5-6.",)


def test_a_kernel_belongs_to_the_step_that_launched_it(tmp_path):
    trace(
        tmp_path / "0.json",
        0,
        event("user_annotation", "ProfilerStep#1", 0, 10),
        event("user_annotation", "ProfilerStep#2", 10, 10),
        event("cuda_runtime", "launch", 9, 1, correlation=1),
        event("cuda_runtime", "launch", 11, 1, correlation=2),
        event("kernel", "a", 12, 5, correlation=1),
        event("kernel", "b", 15, 30, correlation=2),
        event("kernel", "launched before the trace", 1, 4, correlation=0),
    )
    assert summary(tmp_path, "step", "computation") == [(1, 5), (2, 30)]
    outside, twice = result("cluster_time_summary", tmp_path).notes
    assert "4.000 µs" in outside and "2.000 µs" in twice


@pytest.mark.parametrize("stated", [False, True])
def test_waits_need_every_member(tmp_path, stated):
    groups = {"g": {"global_ranks": [0, 1, 2]}} if stated else {}
    for rank, start in enumerate((0, 10, 30)):
        first, second = ("allreduce", "a", start, 35, "g"), ("allreduce", "a", 50, 52 + rank, "g")
        ascend(tmp_path, rank, first, second, parallel_group_info=groups)
    assert summary(tmp_path, *WAITS) == [(0, 30, 7), (1, 21, 7), (2, 2, 7)]
    assert summary(tmp_path, *WAITS, ranks=[0, 1]) == [(0, None, None), (1, None, None)]


def test_unnamed_groups_are_matched_only_under_plain_data_parallelism(tmp_path):
    for rank in (0, 1):
        trace(tmp_path / f"{rank}.json", rank, event("kernel", "ncclKernel_AllReduce", 0, 5 + rank))
    assert summary(tmp_path, *WAITS) == [(0, None, None), (1, None, None)]
    assert summary(tmp_path, *WAITS, tp=1, pp=1, dp=2) == [(0, 0, 5), (1, 1, 5)]


def test_stages(tmp_path):
    for rank in range(4):
        ascend(tmp_path, rank, distributed_args={"pipeline_model_parallel_size": 4})
    assert result("compute_op_sum", tmp_path).stages == {0: 0, 1: 1, 2: 2, 3: 3}
    assert result("compute_op_sum", tmp_path, tp=2, pp=2, dp=1).stages == {0: 0, 1: 0, 2: 1, 3: 1}
    too_small = result("compute_op_sum", tmp_path, tp=1, pp=1, dp=3)
    assert too_small.stages[3] is None and "stages may be wrong" in too_small.notes[0]
    assert "all three" in result("compute_op_sum", tmp_path, tp=2).notes[0]


@pytest.mark.slow
def test_child_processes_give_the_same_tables(tmp_path, monkeypatch):
    write_traces(tmp_path, Training(tp=1, pp=1, dp=4, steps=2, layers=1))
    (job,), shares = find_jobs([tmp_path]), []
    names = ["cluster_time_summary", "compute_op_sum", "slow_rank"]
    here = run_recipes(names, job)
    monkeypatch.setattr(workers, "_children_for", lambda sources: 2)
    for name, found in run_recipes(names, job, progress=shares.append).items():
        assert found.tables.keys() == here[name].tables.keys()
        assert all(table.equals(here[name].tables[key]) for key, table in found.tables.items())
    assert shares == [0.25, 0.5, 0.75, 1]
