"""Collectives of any library, names that are no JSON, and times that cannot be."""

import json
import sqlite3
import time
from contextlib import closing

import pytest

from clusteruse.questions.ranks import by_rank, deviations, step_times, verdict
from clusteruse.recipes import find_jobs, run_recipes
from logparse.ranks.tracefile import repaired
from plots.ranks import split_document
from tests.support.needs import ROOT
from tests.support.ranks import EPOCH_NS, ascend, event, result, rows, trace

CASES = ROOT / "tests/cases"
NOW_US, YEAR_US = int(time.time()) * 10**6, 365 * 86_400 * 10**6


def job(folder, name, *more, **arguments):
    """A product from 100 to 120, launched at 10, and `name` from 130 to 200, launched at 20."""
    events = [
        event("cuda_runtime", "launch", 10, 1, correlation=1),
        event("cuda_runtime", "launch", 20, 1, correlation=2),
        event("kernel", "gemm", 100, 20, correlation=1) | {"tid": 7},
        event("kernel", name, 130, 70, correlation=2, **arguments) | {"tid": 8},
    ]
    trace(folder / "0.json", 0, *events, *more, world_size=2)
    return folder


def split(folder):
    return rows(
        "cluster_time_summary", folder, "ClusterTimeSummary", "computation", "communication"
    )


def test_rccl():
    assert split(CASES / "trace-rccl") == [(2000, 7000)] * 2
    assert rows("step_trace_time", CASES / "trace-rccl", "StepTraceTime", "bubble") == [(None,)] * 2


@pytest.mark.parametrize(
    "name",
    [
        "void rcclGenericKernel<2, false>(Args)",
        "mscclKernel_Sum_half_Simple_false(mscclAlgo*)",
        "void mscclpp::executionKernel<float>(int)",
        "ncclSymkDevKernel_AllReduce_AGxLL_R_sum_f32(Args)",
        "oneccl_allreduce_pcie<float>",
        "void nvshmemi_proxy_rma_entrypoint(void*)",
        "void vllm::cross_device_reduce_1stage<half, 8>(RankData*)",
        "void (anonymous namespace)::multimem_all_reduce_kernel<float>(float*)",
        "void deep_ep::intranode::dispatch<8>(int)",
        "twoShotAllReduceKernel",
    ],
)
def test_a_collective_by_its_name(tmp_path, name):
    assert split(job(tmp_path, name)) == [(20, 70)]


@pytest.mark.parametrize(
    "name",
    [
        "triton_poi_fused_all_gather_into_tensor_0",
        "void softmax<Allreduce<4>>(float*)",
        "small_reduce",
        "void cccl::DeviceReduceKernel<int>(int)",
        "void at::native::scatter_gather_kernel<float>(int)",
    ],
)
def test_what_only_sounds_like_one_is_compute_and_a_note_says_that_none_was_seen(tmp_path, name):
    assert split(job(tmp_path, name)) == [(90, 0)]
    assert "shows no collective" in str(result("cluster_time_summary", tmp_path).notes)


@pytest.mark.parametrize(
    ("more", "arguments", "kind"),
    [
        ([], {"Collective name": "allgather"}, "allgather"),
        ([event("user_annotation", "nccl:all_reduce", 18, 5)], {}, "all_reduce"),
        (
            [event("cpu_op", "record_param_comms", 15, 9), event("cpu_op", "xccl:send", 18, 5)],
            {},
            "send",
        ),
        ([event("gpu_user_annotation", "nccl:reduce", 130, 70) | {"tid": 8}], {}, "reduce"),
    ],
)
def test_a_collective_by_what_the_trace_says(tmp_path, more, arguments, kind):
    assert split(job(tmp_path, "mystery", *more, **arguments)) == [(20, 70)]
    assert rows("hccl_sum", tmp_path, "HcclAllRankStats", "OpType") == [(kind,)]


def test_other_kernels_beside_a_named_collective_stay_compute(tmp_path):
    operator = event("cpu_op", "c10d::allgather_", 5, 30)
    copy = event("kernel", "void at::native::copy()", 200, 5, **{"Collective name": "allgather"})
    assert split(job(tmp_path, "ncclKernel_AllGather", operator, copy)) == [(25, 70)]


@pytest.mark.parametrize(
    "sign",
    [
        event("user_annotation", "gloo:all_reduce", 50, 5),
        event("cpu_op", "c10d::allreduce_", 18, 5) | {"tid": "another"},
        event("cpu_op", "record_param_comms", 5, 30),  # around both launches
    ],
)
def test_collectives_without_a_known_kernel_are_unknown(tmp_path, sign):
    found = result("cluster_time_summary", job(tmp_path, "mystery", sign))
    (row,) = found.tables["ClusterTimeSummary"].to_dicts()
    assert {value for key, value in row.items() if key.startswith("communication")} == {None}
    assert (row["free"], "communication is unknown" in str(found.notes)) == (10, True)
    times = step_times(result("step_trace_time", tmp_path))
    assert times["communication", "total"].rows() == [(None, pytest.approx(0.1))]
    assert deviations(times, "communication").is_empty()
    judged = run_recipes(["slow_rank"], *find_jobs([tmp_path]))["slow_rank"]
    assert verdict(judged).endswith("their communication is unknown.")
    parts = {part: part for part in ("compute", "communication", "free")}
    assert "@communication" not in split_document("", by_rank(times), parts, [])


def test_control_characters_hide_no_rank():
    found = result("slow_rank", CASES / "trace-control-character")
    assert (found.tables["SlowRank"]["rank"].to_list(), found.left_out) == ([2], {})


@pytest.mark.parametrize(
    ("written", "name"),
    [
        (b"a\x01\x1b\tb\nc", "a\x01\x1b\tb\nc"),
        (rb"torch\cuda\utils.py", r"torch\cuda\utils.py"),
        (b"C:\\dir\\", "C:\\dir\\"),
        (b'{"device": "cpu", "n": 1}: run', '{"device": "cpu", "n": 1}: run'),
        (b"\xff\x02", "\ufffd\x02"),
        (b"\xff", "\ufffd"),
    ],
)
def test_a_name_as_pytorch_writes_it(tmp_path, written, name):
    kernel = {"ph": "X", "cat": "kernel", "name": "NAME", "pid": 0, "ts": 0, "dur": 10}
    path = trace(tmp_path / "0.json", 0, kernel, event("kernel", 'a "b"', 10, 5))
    path.write_bytes(path.read_bytes().replace(b"NAME", written))
    found = rows("compute_op_sum", tmp_path, "ComputeOpPerRankStatsByOpName", "OpName", "SumNs")
    assert found == [(name, 10_000), ('a "b"', 5000)]


def test_numbers_that_json_lacks():
    text = b'{"a": -nan, "b": [inf, 1,-Infinity], "c": , "d": "inf", "e\x01": NaN}'
    assert json.loads(repaired(text)) == (
        {"a": None, "b": [None, 1, None], "c": None, "d": "inf", "e\x01": None}
    )


def test_a_stray_byte_in_the_arguments_loses_none_of_them(tmp_path):
    path = job(tmp_path, "mystery", **{"Collective name": "allBYTE"}) / "0.json"
    path.write_bytes(path.read_bytes().replace(b"BYTE", b"\xff"))
    assert split(tmp_path) == [(20, 70)]


@pytest.mark.parametrize(
    ("start", "duration", "cause"),
    [
        (NOW_US, -5, "has a negative duration"),
        (NOW_US, YEAR_US, "lasts over 30 days"),
        (0, 5, "is over 30 days from the others"),
        (NOW_US - 2 * YEAR_US, 5, "is over 30 days from the others"),
        (NOW_US + YEAR_US // 100, 5, "is in the future"),
    ],
    ids=["negative", "long", "1970", "old", "future"],  # workers must agree, and the time moves on
)
def test_an_impossible_event_is_named_and_in_no_total(tmp_path, start, duration, cause):
    good = [event("kernel", "k", NOW_US + at, 10) for at in (0, 15)]
    trace(tmp_path / "r0.json", 0, good[0], event("kernel", "k", start, duration), good[1])
    found = result("cluster_time_summary", tmp_path)
    assert found.tables["ClusterTimeSummary"]["computation", "free"].rows() == [(20, 5)]
    assert found.notes == (
        f"Left out of rank 0, r0.json, for having no usable time: event 2 {cause}.",
    )


def test_impossible_rows_of_a_database_are_named(tmp_path):
    early = -(EPOCH_NS // 1000)
    work = [("compute", "Add", start, start + 10) for start in (0, 15, early)]
    main = ascend(tmp_path, 0, *work)
    found = result("cluster_time_summary", tmp_path)
    assert found.tables["ClusterTimeSummary"]["computation", "free"].rows() == [(20, 5)]
    assert "the TASK row with startNs 1 is over 30 days from the others" in found.notes[0]
    with closing(sqlite3.connect(main.with_name("analysis.db"))) as second:
        second.executescript("CREATE TABLE StepTraceTime AS SELECT '1' step, -70 computing, 3 free")
    found = result("step_trace_time", tmp_path)
    assert found.tables["StepTraceTime"]["computing", "free"].rows() == [(None, 3)]
    assert "computing in StepTraceTime's step 1 cannot be -70 µs" in found.notes[0]
