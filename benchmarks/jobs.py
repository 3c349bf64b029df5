"""Job accounting: whole commands beside their peers, and the pages on ten million jobs."""

import json
import math
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks import inputs
from benchmarks.commands import CLUSTERUSE, run, typical, warm
from benchmarks.table import under

HERE = Path(__file__).parent
PARTS = ("pbs", "sacct", "ten-million")
_ZOOMS = ("from=2021-03-01&to=2022-03-01", "from=2021-03-01&to=2021-03-08")
_JOBS = "page=jobs&period=all"
VIEWS = {
    "Usage page: All, a year or a week, slowest": ["period=all", *_ZOOMS],
    "Jobs page: zoom to a year or a week, slowest": [f"page=jobs&{zoom}" for zoom in _ZOOMS],
    "Filter on All: the largest user or account, slowest": [
        f"{_JOBS}&users=user000",
        f"{_JOBS}&accounts=project0",
    ],
    "Filter on All: `COMPLETED`, three jobs in four": [f"{_JOBS}&states=COMPLETED"],
    "Filters cleared on All": [_JOBS],
}


class Pages(NamedTuple):
    load: float  # seconds from a server's first viewer to that viewer's whole page
    views: dict[str, float]  # the median seconds for each query string
    megabytes: float


def rows(work, parts, rounds):
    if "pbs" in parts:
        found = on_pbs(*inputs.accounting(work, "pbs", "make_pbs.py"), min(rounds, 3))
        ours = found["uncached"].seconds
        yield "PBS: `jobs --no-cache`", _spent(found["uncached"]), "", None
        for peer, name, target in (
            ("peer", "pbsparse, parsing every line", 5),
            ("ends", "pbsparse, passing over all but E and R lines", None),
        ):
            ratio = found[peer].seconds / ours
            result = f"{_spent(found[peer])}; clusteruse is {ratio:.1f}× faster"
            yield name, result, f"{target}× faster" if target else "", target and ratio >= target
    if "sacct" in parts:
        found = on_sacct(*inputs.accounting(work, "sacct.txt", "make_jobs.py", "1000000"), rounds)
        ratio = found["uncached"].seconds / found["peer"].seconds
        yield "A million sacct rows: DuckDB's bare group-by", _spent(found["peer"]), "", None
        result = f"{_spent(found['uncached'])}; {ratio:.1f}× the time"
        yield "`jobs --by user --no-cache`", result, "at most 3×", ratio <= 3
        yield "The same from the cache", _spent(found["cached"]), "", None
    if "ten-million" in parts:
        yield from _at_ten_million(work, min(rounds, 5))


def _at_ten_million(work, rounds):
    folder, truth = inputs.accounting(work, "ten-million", "make_jobs.py", "10000000", "--monthly")
    warm(folder)
    command = by_user(folder, truth, "--no-cache")
    result, fits = _spent(command), command.megabytes < 4000
    yield "Ten million jobs: `jobs --by user --no-cache`", result, "under 4,000 MB", fits
    found = pages(folder, [query for queries in VIEWS.values() for query in queries], rounds)
    yield "Uncached load, to the first whole page", f"{found.load:.1f} s", "", None
    yield under("The server's peak memory", found.megabytes, 4000, "MB")
    for name, queries in VIEWS.items():
        seconds = max(found.views[query] for query in queries)
        result = f"{seconds:.2f} s, 1/{found.load / seconds:.0f} of the load"
        yield name, result, "under 1/20", seconds < found.load / 20


def _spent(done):
    return f"{done.seconds:.2f} s, {done.megabytes:,.0f} MB"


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
    runs = {"peer": [], "ends": [], "uncached": []}
    for _ in range(rounds):
        warm(folder)
        for name, flags in (("peer", []), ("ends", ["ER"])):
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
    from benchmarks.viewers import timed
    from tests.support.browser import serving

    warm(folder)
    with serving([CLUSTERUSE, "serve", folder, "--no-cache", "--cores", "40000"]) as url:
        load = timed(url, "period=all")
        taken = [[timed(url, query) for query in queries] for _ in range(rounds)]
        peak = Path(f"/proc/{url.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    medians = map(statistics.median, zip(*taken, strict=True))
    return Pages(load, dict(zip(queries, medians, strict=True)), int(peak) * 1024 / 1e6)
