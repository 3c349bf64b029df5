"""Odd and damaged profiles. One bad rank never hides the others."""

import gzip
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusteruse.errors import InputError
from clusteruse.recipes import find_jobs, run_recipes
from logparse import limits
from logparse.ranks.ascend import AscendProfile
from logparse.ranks.kineto import KinetoProfile
from logparse.ranks.tracefile import nanoseconds
from tests.support.ranks import EPOCH_NS, ascend, event, result, rows, trace


def snapshot(folder):
    return {f: (f.stat().st_mtime_ns, f.is_file() and f.read_bytes()) for f in folder.rglob("*")}


def altered(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


@given(st.integers(0, 2**62))
def test_microseconds_keep_every_digit(time):
    text = f"{time // 1000}.{time % 1000:03}"
    for spelling in (text, text.rstrip("0") + "0", f"{text}04", f"{time}e-3", f'"{text}"'):
        assert nanoseconds(spelling.encode()) == time


def test_times_stay_whole(tmp_path):
    ascend(tmp_path / "a", 0, ("compute", "Add", 0, 1))
    path = trace(tmp_path / "k/0.json", 0, event("kernel", "add", "TIME", 0.001))
    path.write_text(path.read_text().replace('"TIME"', "1750000000000000.001"))
    for job, reader in zip(find_jobs([tmp_path]), (AscendProfile, KinetoProfile), strict=True):
        with closing(reader(job.sources[0])) as profile:
            assert profile.events("compute")["start_ns"].to_list() == [EPOCH_NS]


@pytest.mark.parametrize("mode", ["WAL", "DELETE"])
def test_nothing_is_written_beside_a_database(tmp_path, mode):
    folder = tmp_path / "what? #1 %41 \udcff"
    altered(ascend(folder, 0), f"PRAGMA journal_mode = {mode}")
    before = snapshot(tmp_path)
    assert rows("compute_op_sum", folder, "ComputeOpAllRankStats", "SumNs") == [(10_000,)]
    assert snapshot(tmp_path) == before


def test_bad_databases_are_named(tmp_path):
    paths = [ascend(tmp_path, rank) for rank in (0, 1, 2, 3, 4, 5, 6, 8)]
    paths[1].write_bytes(paths[1].read_bytes()[:5000])
    paths[2].write_text("text")
    paths[3].unlink()
    altered(paths[6], "ALTER TABLE TASK DROP COLUMN endNs")
    with closing(sqlite3.connect(paths[4])) as locked, closing(sqlite3.connect(paths[5])) as live:
        locked.execute("BEGIN EXCLUSIVE")
        live.executescript("PRAGMA journal_mode = WAL; DELETE FROM TASK")
        (paths[3].parents[1] / "profiler_info_3.json").write_text("{}")
        found = result("compute_op_sum", tmp_path)
    words = {1: "malformed", 2: "no SQLite", 3: "no profiler", 4: "locked", 5: "-wal", 6: "endNs"}
    assert found.left_out.keys() == words.keys()
    assert all(word in found.left_out[rank] for rank, word in words.items()), found.left_out
    assert "There is no profile of rank 7." in found.notes
    assert found.tables["ComputeOpAllRankStats"]["Count"].to_list() == [2]


def test_bad_traces_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_FLOOR", limits.MB)
    paths = [trace(tmp_path / f"rank{rank}.json", rank) for rank in range(4)]
    paths[1].write_bytes(paths[1].read_bytes()[:-9])
    paths[2].write_bytes(gzip.compress(paths[2].read_bytes() + b" " * 20 * limits.MB))
    paths[3].write_bytes(b"")
    found = result("compute_op_sum", tmp_path)
    assert "damaged" in found.left_out[1] and "100 times its size" in found.left_out[2]
    assert "Left out rank3.json: it is no Kineto trace." in found.notes
    assert found.tables["ComputeOpAllRankStats"]["Count"].to_list() == [1]


def test_links_that_lead_nowhere_are_named(tmp_path):
    ascend(tmp_path, 0)
    (tmp_path / "rank1_ascend_pt").symlink_to("gone")
    assert "Left out rank1_ascend_pt" in result("compute_op_sum", tmp_path).notes[0]


def test_kernels_that_were_not_recorded_are_not_zero(tmp_path):
    ascend(tmp_path, 0)
    altered(ascend(tmp_path, 1, ("allreduce", "a", 0, 5, "g")), "DROP TABLE COMPUTE_TASK_INFO")
    assert list(result("cluster_time_summary", tmp_path).left_out) == [1]


def test_events_without_a_time_are_reported(tmp_path):
    ascend(tmp_path / "a", 0, ("compute", "Add", 0, 10), ("compute", "Add", 5, 4))
    times = [(0, 10), (5, -1), (None, 1), ("soon", 1), (1e300, 1), (0, [])]
    trace(tmp_path / "k/0.json", 0, *(event("kernel", "add", *pair) for pair in times), {"ph": "X"})
    for family in "ak":
        found = result("compute_op_sum", tmp_path / family)
        assert found.tables["ComputeOpAllRankStats"]["SumNs"].to_list() == [10_000]
        assert "no usable time" in found.notes[0]


def test_what_counts_as_work_in_a_trace(tmp_path):
    trace(
        tmp_path / "0.json",
        0,
        event("kernel", "void at::add<float>(int)", 0, 10),
        event("kernel", "void at::add<half>(int)", 10, 10),
        event("kernel", "void c10d::ncclKernel_AllGather_RING()", 20, 3),
        event("gpu_memset", "Memset", 30, 2, bandwidth=float("inf")),
        event("gpu_user_annotation", "forward", 0, 99),
        event("cuda_sync", "Stream Sync", 0, 99),
        event("cuda_driver", "cuLaunchKernel", 0, 1),
    )
    columns = "computation", "communication", "memory", "free"
    assert rows("cluster_time_summary", tmp_path, "ClusterTimeSummary", *columns) == [(20, 3, 2, 7)]
    assert rows("compute_op_sum", tmp_path, "ComputeOpAllRankStats", "OpType") == [("at::add",)]
    assert rows("hccl_sum", tmp_path, "HcclAllRankStats", "OpType") == [("AllGather",)]
    assert rows("cann_api_sum", tmp_path, "CannApiSum", "name") == [("cuLaunchKernel",)]


@settings(max_examples=40)
@given(st.booleans(), st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), max_size=6))
def test_changed_bytes_never_break_a_recipe(is_trace, changes):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if is_trace:
            work = event("kernel", "nccl_x", 1, 2, correlation=1), event("kernel", "k", 1.5, 2)
            path = trace(
                folder / "0.json", 0, event("user_annotation", "ProfilerStep#1", 0, 9), *work
            )
        else:
            work = ("step", 1, 0, 9), ("compute", "k", 1, 2), ("allreduce", "a", 1, 2, "g")
            path = ascend(folder, 0, *work)
        content = bytearray(path.read_bytes())
        used = [place for place, byte in enumerate(content) if byte]
        for share, byte in changes:
            content[used[int(share * len(used))]] = byte
        path.write_bytes(content)
        for job in find_jobs([folder]):
            with suppress(InputError):
                for found in run_recipes(["cluster_time_summary", "hccl_sum"], job).values():
                    assert "failed" not in f"{found.fault} {found.notes}"


def test_the_profilers_own_table_is_read_though_the_steps_cannot_be(tmp_path):
    main = ascend(tmp_path, 0, ("step", 1, 0, 10), ("compute", "Add", 0, 10))
    for path, script in (
        (main, "ALTER TABLE STEP_TIME DROP COLUMN endNs"),
        (
            main.with_name("analysis.db"),
            "CREATE TABLE StepTraceTime AS SELECT '1' step, 7 computing",
        ),
    ):
        with closing(sqlite3.connect(path)) as database:
            database.executescript(script)
    assert rows("step_trace_time", tmp_path, "StepTraceTime", "step", "computing") == [("1", 7)]
