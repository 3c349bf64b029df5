"""A month of GPU samples, beside the snapshot archive in the same run."""

import json
import math

from benchmarks import inputs
from benchmarks.commands import CLUSTERUSE, run, summary, typical, warm
from benchmarks.table import under


def rows(work, rounds):
    archive = inputs.archive(work)
    samples = json.loads((work / "archive.truth.json").read_text())["rows"]["kept"]
    month, truth = inputs.accounting(work, "gpus", "make_gpus.py")
    runs = {archive: [], month: []}
    for _ in range(min(rounds, 3)):
        warm(archive)
        runs[archive].append(summary(archive, samples, "--no-cache"))
        warm(month)
        runs[month].append(gpus(month, truth, "--no-cache"))
    peer, ours = typical(runs[archive]), typical(runs[month])
    peer_rate, rate = _megabytes(archive) / peer.seconds, _megabytes(month) / ours.seconds
    result = f"{peer.seconds:.2f} s, {peer_rate:.0f} MB/s"
    yield "`summary --no-cache` on the snapshot archive", result, "", None
    result = f"{ours.seconds:.1f} s, {rate:.0f} MB/s, {rate / peer_rate:.2f}× that rate"
    yield "`gpus --json --no-cache`", result, "at least 0.5×", rate >= peer_rate / 2
    yield under("Its peak memory", ours.megabytes, 3000, "MB")


def gpus(folder, truth, *flags):
    """A quick wrong answer is no result."""
    done = run(CLUSTERUSE, "gpus", "--json", folder, *flags)
    found = json.loads(done.printed)
    if len(found["gpus"]) != truth["gpus"]:
        raise SystemExit(f"{folder}: {len(found['gpus'])} GPUs, not {truth['gpus']}")
    for user, hours in truth["gpu_hours"].items():
        if not math.isclose(given := found["gpu_hours"].get(user, 0), hours, abs_tol=0.01):
            raise SystemExit(f"{folder}, GPU-hours of {user}: {given}, not {hours}")
    return done


def _megabytes(folder):
    return sum(file.stat().st_size for file in folder.iterdir()) / 1e6
