"""Job accounting: whole commands beside their peers, and the pages on ten million jobs."""

import json
import math
import statistics
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import CLUSTERUSE, run, typical, warm

HERE = Path(__file__).parent


class Pages(NamedTuple):
    load: float  # seconds from a server's first viewer to that viewer's whole page
    views: dict[str, float]  # the median seconds for each query string
    megabytes: float


def _check(found, expected, what):
    """A quick wrong answer is no result."""
    if not math.isclose(found, expected, rel_tol=1e-9):
        raise SystemExit(f"{what}: {found}, not {expected}")


def by_user(path, truth, *flags):
    done = run(CLUSTERUSE, "jobs", "--json", "--by", "user", path, *flags)
    found = {group["name"]: group["core_hours"] for group in json.loads(done.printed)["groups"]}
    for user, seconds in truth.items():
        _check(found[user] * 3600, seconds, f"{path}, core-seconds of {user}")
    return done


def on_pbs(folder, truth, rounds):
    runs = {"peer": [], "raw": [], "uncached": []}
    for _ in range(rounds):
        warm(folder)
        for name, flags in (("peer", []), ("raw", ["--raw"])):
            runs[name].append(run(sys.executable, HERE / "peer_pbsparse.py", folder, *flags))
            _check(json.loads(runs[name][-1].printed)["jobs"], truth["jobs"], "pbsparse's jobs")
        runs["uncached"].append(run(CLUSTERUSE, "jobs", "--json", "--no-cache", folder))
        found = json.loads(runs["uncached"][-1].printed)
        _check(found["jobs"], truth["jobs"], f"{folder}, jobs")
        _check(found["core_hours"] * 3600, truth["core_seconds"], f"{folder}, core-seconds")
    return {name: typical(found) for name, found in runs.items()}


def on_sacct(file, truth, rounds):
    runs = {"peer": [], "uncached": [], "cached": []}
    for _ in range(rounds):
        warm(file)
        runs["peer"].append(run(sys.executable, HERE / "peer_sacct.py", file))
        _check(sum(json.loads(runs["peer"][-1].printed).values()), sum(truth.values()), "DuckDB")
        runs["uncached"].append(by_user(file, truth, "--no-cache"))
        by_user(file, truth)
        runs["cached"].append(by_user(file, truth))
    return {name: typical(found) for name, found in runs.items()}


def pages(folder, queries, rounds):
    """Each view is asked of a real server, by a new viewer, and timed to the page's end."""
    from benchmarks import viewers
    from tests.support.browser import serving

    def timed(url, query):
        with viewers.connected(url) as socket:
            started = time.perf_counter()
            if not viewers.view(socket, query)[0]:
                raise SystemExit(f"the page at ?{query} is not whole")
            return time.perf_counter() - started

    warm(folder)
    with serving([CLUSTERUSE, "serve", folder, "--no-cache", "--cores", "40000"]) as url:
        load = timed(url, "period=all")
        taken = [[timed(url, query) for query in queries] for _ in range(rounds)]
        peak = Path(f"/proc/{url.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    medians = map(statistics.median, zip(*taken, strict=True))
    return Pages(load, dict(zip(queries, medians, strict=True)), int(peak) * 1024 / 1e6)
