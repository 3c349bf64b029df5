"""A real pilot session against radical.analytics, and synthetic ones up to 100,000 tasks."""

import json
import math
import shutil
import statistics
import sys
import tarfile
from pathlib import Path

from benchmarks import inputs
from benchmarks.commands import run

SIZES = (10_000, 100_000)
REAL = "gpus-2023.tar.gz"
PEER = Path(__file__).with_name("peer_radical.py")
OURS = """
import json, sys, time
from clusteruse.cli.ulimits import tune_allocators
tune_allocators()
from clusteruse.questions.pilots.report import statistics, usages_of
from clusteruse.dataset import Dataset
from clusteruse.settings import Settings
import clusteruse.anonymize.sessions, logparse.pilots.find, logparse.pilots.read
started = time.perf_counter()
index = Dataset.of_profiles(Settings(logs=tuple(sys.argv[1:]))).profiles.sessions()
(session,) = index.read(index.ids)
(pilot,) = statistics(session, usages_of(session))["pilots"]
print(json.dumps(pilot | {"seconds": time.perf_counter() - started}))
"""


def rows(work, rounds, data):
    yield from _against_the_peer(work, rounds, data and Path(data) / "pilot")
    made = {n: inputs.accounting(work, f"pilots-{n}", "make_pilots.py", str(n)) for n in SIZES}
    runs = {size: [] for size in SIZES}
    for _ in range(min(rounds, 3)):
        for size, (folder, truth) in made.items():
            runs[size].append(ours(folder, truth))
    small, large = (statistics.median(seconds for seconds, _ in runs[size]) for size in SIZES)
    yield "10,000 synthetic tasks, a folder each", f"{small:.2f} s", "", None
    result = f"{large:.1f} s, {large / small:.1f}× as long"
    yield "100,000 of them", result, "linear: at most 12×", large <= 12 * small
    yield "Their peak memory", f"{max(peak for _, peak in runs[SIZES[1]]):,.0f} MB", "", None


def _against_the_peer(work, rounds, data):
    measure, target = "Reading that real session, and all its statistics", "at least 4×"
    if not data or not (data / REAL).exists():
        yield measure, "not run: it needs `--data`", target, None
        return
    truth, copy = json.loads((data / "expected.json").read_text())[REAL], work / "pilots-real"
    shutil.rmtree(copy, ignore_errors=True)
    with tarfile.open(data / REAL) as archive:
        archive.extractall(copy, filter="data")
    folder, theirs, own = copy / truth["session"], [], []
    for _ in range(rounds):
        found = json.loads(run(sys.executable, PEER, folder).printed.splitlines()[-1])
        if found["tasks"] != truth["tasks"]:
            raise SystemExit(f"radical.analytics found {found['tasks']} tasks")
        theirs.append(found["seconds"])
        own.append(ours(folder, truth)[0])
    peer, seconds = statistics.median(theirs), statistics.median(own)
    yield (
        "`radical.analytics.Session` on the real session of 2,048 tasks",
        f"{peer:.2f} s",
        "",
        None,
    )
    yield measure, f"{seconds:.2f} s, {peer / seconds:.1f}× faster", target, peer >= 4 * seconds


def ours(folder, truth):
    """Seconds without the imports, and megabytes. A quick wrong answer is no result."""
    done = run(sys.executable, "-c", OURS, folder)
    found = json.loads(done.printed)
    for key in ("tasks", "executing_core_s"):
        if not math.isclose(found[key], truth[key], rel_tol=1e-7):
            raise SystemExit(f"{folder}, {key}: {found[key]}, not {truth[key]}")
    return found["seconds"], done.megabytes
