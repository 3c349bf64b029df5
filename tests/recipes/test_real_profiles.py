"""Real profiles, against the answers of their profilers, msprof-analyze and HTA."""

import json

import pytest

from tests.support.logs import cli
from tests.support.needs import real_data
from tests.support.ranks import tables


@pytest.fixture
def expected():
    return json.loads(real_data("ranks/expected.json").read_text())


def run(recipe, name, *flags):
    return tables(recipe, real_data(f"ranks/{name}"), *flags)


def close_to(rows):
    return [
        {k: pytest.approx(v, rel=1e-11) if isinstance(v, float) else v for k, v in row.items()}
        for row in rows
    ]


@pytest.mark.parametrize(
    ("recipe", "table"),
    [
        ("cluster_time_summary", "ClusterTimeSummary"),
        ("hccl_sum", "HcclAllRankStats"),
        ("hccl_sum", "HcclPerRankStats"),
        ("hccl_sum", "HcclTopOpStats"),
        ("compute_op_sum", "ComputeOpAllRankStats"),
    ],
)
def test_ascend_tables(expected, recipe, table):
    assert run(recipe, "ascend-2rank")[table] == close_to(expected["ascend-2rank"][table])


def test_host_calls(expected):
    found, wanted = run("cann_api_sum", "ascend-2rank"), expected["ascend-2rank"]
    for row in found["CannApiSum"] + found["CannApiSumRank"]:
        del row["StdNs"]
    assert found["CannApiSum"][:5] == close_to(wanted["CannApiSum_first5"])
    assert found["CannApiSumRank"][:3] == close_to(wanted["CannApiSumRank_first3"])


@pytest.mark.parametrize(
    ("name", "stages"), [("ascend-2rank", [None, None]), ("ascend-4rank-pp2", [0, 0, 1, 1])]
)
def test_the_profilers_own_table(expected, name, stages):
    wanted = [
        {"rank": rank, "pipeline_stage": stages[rank], "deviceId": None} | row
        for rank, (row,) in enumerate(expected[name]["StepTraceTime"].values())
    ]
    assert run("step_trace_time", name)["StepTraceTime"] == wanted


def test_that_table_follows_from_the_events(expected, tmp_path):
    name = "ascend_pytorch_profiler_0.db"
    real = real_data(f"ranks/ascend-2rank/rank0_ascend_pt/ASCEND_PROFILER_OUTPUT/{name}")
    (tmp_path / name).write_bytes(real.read_bytes())
    (wanted,) = expected["ascend-2rank"]["StepTraceTime"]["rank0_ascend_pt"]
    (found,) = tables("step_trace_time", tmp_path)["StepTraceTime"]
    assert {key: found[key] for key in wanted} == wanted


@pytest.mark.parametrize(
    ("key", "flags"), [("all_steps", ()), ("last_step_dropped", ("--step-id", 551))]
)
def test_kineto_sums(expected, key, flags):
    found = run("cluster_time_summary", "kineto-2rank", *flags)["ClusterTimeSummary"]
    names = {
        "computation": "compute_us",
        "communication": "communication_us",
        "communicationOverlapComputation": "overlap_us",
    } | ({"free": "idle_us"} if flags else {})
    for rank, wanted in expected["kineto-2rank"][key].items():
        for ours, theirs in names.items():
            assert sum(row[ours] for row in found if row["rank"] == int(rank)) == wanted[theirs]
    assert {row["communicationWaitStageTime"] for row in found} == {None}


def test_fractional_times(expected):
    name = "mi250_minitoy_train_ROCm6_2_kineto.json.gz"
    first, _ = run("cluster_time_summary", f"kineto-odd/{name}")["ClusterTimeSummary"]
    wanted = expected["kineto-odd"][name]["exact_all_steps"]
    assert (first["computation"], first["memory"]) == (
        wanted["compute_us"],
        wanted["non_compute_us"],
    )
    assert first["free"] == pytest.approx(wanted["idle_us"], abs=0.002)  # worked out in floats


def test_two_ranks_are_too_few_to_judge():
    for name in ("ascend-2rank", "kineto-2rank"):
        found = run("slow_rank", name)
        assert found["SlowRank"] == []
        assert [row["verdict"] for row in found["SlowRankStages"]] == ["too few ranks to judge"]


def test_an_old_database():
    found = run("compute_op_sum", "ascend-misc/msprof_0.db")["ComputeOpAllRankStats"]
    assert sum(row["Count"] for row in found) == 11


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("", "there are 6 jobs"),
        ("kineto-odd", "there are 2 jobs"),
        ("kineto-odd/rank_not_found.json.gz", "it has no data for this recipe"),
        ("ascend-4rank-pp2", "ranks 0-3: it has no profiler database"),
    ],
)
def test_what_cannot_be_summed(path, message):
    done = cli("ranks", "compute_op_sum", real_data(f"ranks/{path}"))
    assert (done.code, done.out) == (2, "")
    assert message in done.err
