"""`ranks compute_op_sum` beside msprof-analyze, and from 256 to 1,024 ranks."""

import json
import math
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from benchmarks import inputs
from benchmarks.commands import CLUSTERUSE, run, typical

PEER = Path(sys.executable).with_name("msprof-analyze")
SAMPLE = "ranks/ascend-2rank/rank0_ascend_pt"
TABLES = ("ComputeOpAllRankStats", "ComputeOpPerRankStatsByOpType", "ComputeOpPerRankStatsByOpName")
KEYS = ("Rank", "OpName", "OpType", "TaskType", "InputShapes")


def rows(work, rounds, data):
    if data is None or not (data / SAMPLE).is_dir():
        yield "64 copies of a real rank", "not run: it needs the real data", "at least 3×", None
    else:
        yield from _beside_the_peer(work, rounds, data / SAMPLE)
    yield from _at_scale(work, min(rounds, 3))


def _beside_the_peer(work, rounds, sample):
    folder, ours, theirs = _copies(work, sample), work / "ranks-ours", work / "ranks-peer"
    runs = {ours: [], theirs: []}
    for _ in range(rounds):
        for output in runs:
            shutil.rmtree(output, ignore_errors=True)
        theirs.mkdir(mode=0o750)
        runs[theirs].append(
            run(PEER, "cluster", "-m", "compute_op_sum", "-d", folder, "-o", theirs)
        )
        runs[ours].append(run(CLUSTERUSE, "ranks", "compute_op_sum", folder, "-o", ours))
    for table in TABLES:
        _check(table, _table(ours, table), _table(theirs / "cluster_analysis_output", table))
    peer, own = typical(runs[theirs]), typical(runs[ours])
    yield "msprof-analyze on 64 copies of a real rank", f"{peer.seconds:.2f} s", "", None
    ratio = peer.seconds / own.seconds
    result = f"{own.seconds:.2f} s, {ratio:.1f}× as fast"
    yield "`ranks compute_op_sum --export db`, the same tables", result, "at least 3×", ratio >= 3


def _at_scale(work, rounds):
    jobs = {n: inputs.accounting(work, f"ranks-{n}", "make_ranks.py", str(n)) for n in (256, 1024)}
    runs, output = {n: [] for n in jobs}, work / "ranks-ours"
    for _ in range(rounds):
        for n, (folder, truth) in jobs.items():
            runs[n].append(run(CLUSTERUSE, "ranks", "compute_op_sum", folder, "-o", output))
            expected = {(name, "AI_CORE"): figures for name, figures in truth.items()}
            _check(folder, _table(output, TABLES[0]), expected)
    small, (folder, truth) = typical(runs[256]), jobs[1024]
    large, kernels = typical(runs[1024]), sum(each["Count"] for each in truth.values())
    yield "256 synthetic ranks", f"{small.seconds:.1f} s, {small.megabytes:.0f} MB", "", None
    ratio = large.seconds / small.seconds
    result = f"{large.seconds:.1f} s, {ratio:.1f}× that; {large.megabytes:.0f} MB"
    yield f"1,024 ranks, {kernels:,} kernels that all differ", result, "at most 4×", ratio <= 4
    slow = run(CLUSTERUSE, "ranks", "slow_rank", folder, "--json")
    if (found := [row["rank"] for row in json.loads(slow.printed)["SlowRank"]]) != [77]:
        raise SystemExit(f"{folder}: the slow rank is 77, not {found}")
    yield "`slow_rank` on them", f"{slow.seconds:.1f} s, {slow.megabytes:.0f} MB", "", None


def _copies(work, sample):
    """Scratch copies, since the peer writes to its input."""
    folder = work / "ranks-copies"
    shutil.rmtree(folder, ignore_errors=True)
    for rank in range(64):
        for file in filter(Path.is_file, sample.rglob("*")):
            inside = str(file.relative_to(sample)).replace("_0.", f"_{rank}.")
            copy = folder / f"rank{rank}_ascend_pt" / inside
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
            if copy.name.startswith("ascend_pytorch"):
                with closing(sqlite3.connect(copy)) as database, database:
                    database.execute("UPDATE RANK_DEVICE_MAP SET rankId = ?", (rank,))
    return folder


def _table(output, name):
    with closing(sqlite3.connect(output / "cluster_analysis.db")) as database:
        database.row_factory = sqlite3.Row
        found = [dict(row) for row in database.execute(f"SELECT * FROM {name}")]
    return {tuple(row.pop(key) for key in KEYS if key in row): row for row in found}


def _check(what, ours, expected):
    """A quick wrong answer is no result. One value has no deviation."""
    if ours.keys() != expected.keys():
        raise SystemExit(f"{what}: the rows differ")
    for key, figures in expected.items():
        for name, value in figures.items():
            if not math.isclose(ours[key][name] or 0, value or 0, rel_tol=1e-9, abs_tol=1e-6):
                raise SystemExit(f"{what}, {name} of {key}: {ours[key][name]}, not {value}")
