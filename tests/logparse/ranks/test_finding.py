import gzip
import json

import pytest

from benchmarks.make_ranks import write_database
from clusteruse.errors import InputError
from clusteruse.recipes import find_jobs
from clusteruse.recipes.ranklist import as_ranges, parse_rank_list
from tests.support.logs import write
from tests.support.ranks import ascend, event, result, rows, trace


def jobs(root, *paths):
    return [(str(job.path.relative_to(root)), job.ranks) for job in find_jobs(paths or [root])]


def database(path, nanoseconds):
    return write_database(path, [("compute", "Add", 1, 1 + nanoseconds)])


def sums(folder):
    return rows("compute_op_sum", folder, "ComputeOpPerRankStatsByOpType", "Rank", "SumNs")


def test_mindspore_and_the_newest_folder_of_a_rank(tmp_path):
    for name, rank, time in (("z_20250101", 3, 1), ("a_20250102", 3, 2), ("b_20250101", 4, 5)):
        folder = tmp_path / f"{name}120000000_ascend_ms"
        database(folder / f"ASCEND_PROFILER_OUTPUT/ascend_mindspore_profiler_{rank}.db", time)
        write(folder / f"profiler_info_{rank}.json", "{}")
        database(folder / "PROF_1/msprof_20250101000000.db", 99)
    assert sums(tmp_path) == [(3, 2), (4, 5)]
    assert (
        "Of several profiles of rank 3, the newest is used."
        in result("compute_op_sum", tmp_path).notes
    )


@pytest.mark.parametrize(
    ("stated", "wanted"),
    [((7, 5, 6), [(5, 2), (6, 3), (7, 1)]), ((-1,) * 3, [(0, 3), (1, 2), (2, 1)])],
)
def test_msprof(tmp_path, stated, wanted):
    for number, (host, device) in enumerate((("b", 0), ("a", 10), ("a", 2))):
        folder = tmp_path / f"PROF_{number}"
        database(folder / "msprof_20250101000000.db", 99)
        database(folder / "msprof_20250102000000.db", number + 1)
        info = {"rank_id": stated[number], "hostname": host}
        write(folder / f"device_{device}/info.json.{device}", json.dumps(info))
    assert sums(tmp_path) == wanted


def test_msmonitor(tmp_path):
    database(tmp_path / "msmonitor_9_20250101120000000_0.db", 99)
    database(tmp_path / "msmonitor_1_20250102120000000_0.db", 1)
    database(tmp_path / "msmonitor_2_20250102120000000_12.db", 2)
    assert sums(tmp_path) == [(0, 1), (12, 2)]


@pytest.mark.parametrize("inner", ["", "out/"])
def test_nodes_are_one_job(tmp_path, inner):
    for rank in range(4):
        trace(tmp_path / f"job/node{rank // 2}/{inner}{rank}.json", rank)
    assert jobs(tmp_path) == [("job", (0, 1, 2, 3))]


def test_unrelated_profiles_stay_apart(tmp_path):
    for rank in (0, 1):
        ascend(tmp_path / "a", rank)
        ascend(tmp_path / "b", rank + 1)
        trace(tmp_path / f"c/rank{rank}_run0.json", rank)
        trace(tmp_path / f"c/rank{rank}_run1.json", rank)
        trace(tmp_path / f"d/{rank}.json", None)
        trace(tmp_path / f"e/{rank}.json", rank, world_size=2 + rank)
    assert jobs(tmp_path) == [
        ("a", (0, 1)),
        ("b", (1, 2)),
        ("c/rank0_run0.json", (0, 1)),
        ("c/rank0_run1.json", (0, 1)),
        ("d/0.json", (0,)),
        ("d/1.json", (0,)),
        ("e/0.json", (0,)),
        ("e/1.json", (1,)),
    ]


def test_single_files_and_folders(tmp_path):
    first, second, _ = (ascend(tmp_path, rank) for rank in range(3))
    assert jobs(tmp_path, first, second.parents[1], first) == [(".", (0, 1))]


def test_a_job_is_another_once_a_file_changes(tmp_path):
    trace(tmp_path / "0.json", 0)
    before = set(find_jobs([tmp_path]))
    assert before == set(find_jobs([tmp_path]))
    trace(tmp_path / "0.json", 0, event("kernel", "longer", 0, 1))
    assert before != set(find_jobs([tmp_path]))


def test_a_rank_that_is_stated_after_the_events(tmp_path):
    info = {"pg_config": [{"rank": 1, "ranks": list(range(50_000))}], "rank": 6}
    text = json.dumps({"traceEvents": [event("kernel", "k", 0, 1)] * 3000, "distributedInfo": info})
    (tmp_path / "t.json.gz").write_bytes(gzip.compress(text.encode()))
    write(tmp_path / "settings.json", '{"rank": 3}')
    assert sums(tmp_path) == [(6, 3_000_000)]


def test_rank_lists():
    assert parse_rank_list("8-10, 2,0 ,9,") == (0, 2, 8, 9, 10)
    assert parse_rank_list("ALL") is None
    assert as_ranges([9, 0, 2, 8, 10]) == "0,2,8-10"
    for text in ("3-1", "-1", "1,,2", "x", "1.5", "0-999999999", "٣"):
        with pytest.raises(InputError):
            parse_rank_list(text)


def test_each_cycle_of_pytorchs_own_handler_is_a_job(tmp_path):
    for cycle in (1, 2):
        for rank in range(3):
            trace(tmp_path / f"n1_{4100 + rank}.17277{cycle}312200000{rank}.pt.trace.json", rank)
    jobs = find_jobs([tmp_path])
    assert [job.ranks for job in jobs] == [(0, 1, 2)] * 2
    assert [all(f".17277{n}" in file for file in jobs[n - 1].files) for n in (1, 2)] == [True] * 2
