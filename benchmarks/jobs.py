"""Job accounting: whole commands beside their peers."""

import json
import sys
from pathlib import Path

from benchmarks import history, inputs
from benchmarks.commands import CLUSTERUSE, check, run, spent, typical, warm

HERE = Path(__file__).parent


def rows(work, parts, rounds):
    if "pbs" in parts:
        found = on_pbs(*inputs.accounting(work, "pbs", "make_pbs.py"), min(rounds, 3))
        ours = found["uncached"].seconds
        yield "PBS: `jobs --no-cache`", spent(found["uncached"]), "", None
        for peer, name, target in (
            ("peer", "pbsparse, parsing every line", 5),
            ("ends", "pbsparse, passing over all but E and R lines", None),
        ):
            ratio = found[peer].seconds / ours
            result = f"{spent(found[peer])}; clusteruse is {ratio:.1f}× faster"
            yield name, result, f"{target}× faster" if target else "", target and ratio >= target
    if "sacct" in parts:
        found = on_sacct(*inputs.accounting(work, "sacct.txt", "make_jobs.py", "1000000"), rounds)
        ratio = found["uncached"].seconds / found["peer"].seconds
        yield "A million sacct rows: DuckDB's bare group-by", spent(found["peer"]), "", None
        result = f"{spent(found['uncached'])}; {ratio:.1f}× the time"
        yield "`jobs --by user --no-cache`", result, "at most 3×", ratio <= 3
        yield "The same from the cache", spent(found["cached"]), "", None
        yield "`notices --period all`, from the cache", spent(found["notices"]), "", None
    if "clusters" in parts:
        one, many = on_clusters(work, rounds)
        ratio = many.seconds / one.seconds
        result = f"{spent(many)}; {ratio:.1f}× the time of one cluster"
        yield "20,000 jobs in 500 clusters, uncached", result, "at most 3×", ratio <= 3


def by_user(path, truth, *flags):
    done = run(CLUSTERUSE, "jobs", "--json", "--by", "user", path, *flags)
    found = {group["name"]: group["core_hours"] for group in json.loads(done.printed)["groups"]}
    for user, seconds in truth.items():
        check(found[user] * 3600, seconds, f"{path}, core-seconds of {user}")
    return done


def on_pbs(folder, truth, rounds):
    runs = {"peer": [], "ends": [], "uncached": []}
    for _ in range(rounds):
        warm(folder)
        for name, flags in (("peer", []), ("ends", ["ER"])):
            runs[name].append(run(sys.executable, HERE / "peer_pbsparse.py", folder, *flags))
            check(json.loads(runs[name][-1].printed)["jobs"], truth["jobs"], "pbsparse's jobs")
        runs["uncached"].append(run(CLUSTERUSE, "jobs", "--json", "--no-cache", folder))
        found = json.loads(runs["uncached"][-1].printed)
        check(found["jobs"], truth["jobs"], f"{folder}, jobs")
        check(found["core_hours"] * 3600, truth["core_seconds"], f"{folder}, core-seconds")
    return {name: typical(found) for name, found in runs.items()}


def on_sacct(file, truth, rounds):
    runs = {"peer": [], "uncached": [], "cached": [], "notices": []}
    for _ in range(rounds):
        warm(file)
        runs["peer"].append(run(sys.executable, HERE / "peer_sacct.py", file))
        check(sum(json.loads(runs["peer"][-1].printed).values()), sum(truth.values()), "DuckDB")
        runs["uncached"].append(by_user(file, truth, "--no-cache"))
        by_user(file, truth)
        runs["cached"].append(by_user(file, truth))
        runs["notices"].append(run(CLUSTERUSE, "notices", "--json", "--period", "all", file))
    return {name: typical(found) for name, found in runs.items()}


def on_clusters(work, rounds):
    runs = {1: [], 500: []}
    for _ in range(rounds):
        for count, found in runs.items():
            made = ("make_jobs.py", "20000", f"--clusters={count}")
            file, truth = inputs.accounting(work, f"clusters-{count}.txt", *made)
            found.append(history.by_user(file, truth, "--no-cache"))
    return map(typical, runs.values())
