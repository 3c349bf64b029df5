"""`nodes` on ten million jobs, the size of the map, and how often the suspect test errs."""

import json
import os
from datetime import timedelta

from benchmarks import inputs
from benchmarks.commands import CLUSTERUSE, check, run, spent, typical, warm
from benchmarks.make_nodes import BAD_NODE, DAYS, START, node_name, write_nodes
from benchmarks.table import under

JOBS = int(os.environ.get("CLUSTERUSE_BENCH_JOBS", "10000000"))
SEEDS, PLANTED_SEEDS = 100, 20


def rows(work, parts, rounds):
    if "nodes" in parts:
        yield from _commands(work, min(rounds, 3))
        yield _map(work)
    if "suspects" in parts:
        yield from _suspects(work)


def _commands(work, rounds):
    name = "ten-million" if JOBS == 10_000_000 else f"jobs-{JOBS}"
    folder, truth = inputs.accounting(work, name, "make_jobs.py", str(JOBS), "--monthly")
    commands = {
        "jobs": ("jobs", folder, "--by", "user", "--json"),
        "nodes": ("nodes", folder, "--json"),
        "week": ("nodes", folder, "--period", "1w", "--json"),
        "job": ("job", str(1_000_051 + JOBS // 500 * 250), folder, "--json"),
    }
    run(CLUSTERUSE, "cache", "clear")
    warm(folder)
    first = run(CLUSTERUSE, *commands["jobs"])
    taken = [{key: run(CLUSTERUSE, *each) for key, each in commands.items()} for _ in range(rounds)]
    listed = json.loads(taken[0]["nodes"].printed)["nodes"]
    check(3600 * sum(node["core_hours"] for node in listed), sum(truth.values()), "core-seconds")
    found = {key: typical([each[key] for each in taken]) for key in commands}
    yield f"`jobs --by user` on {JOBS:,} jobs, first read", spent(first), "", None
    yield "The same from the cache", spent(found["jobs"]), "", None
    fits = found["nodes"].megabytes <= first.megabytes
    yield "`nodes` from the cache", spent(found["nodes"]), "within the first read's memory", fits
    yield "`nodes --period 1w`", spent(found["week"]), "", None
    yield "`job ID`", spent(found["job"]), "", None
    accused = sum(node["suspect"] for node in listed)
    yield f"Suspects among those {len(listed):,} healthy nodes", str(accused), "0", not accused


def _survey(path):
    from clusteruse.questions import node_use
    from clusteruse.settings import Settings
    from clusteruse.site import Site
    from clusteruse.windows import period_window

    dataset = Site(Settings(logs=(path,), cache=False)).refresh()
    timeline = dataset.timeline(dataset.choose())
    return timeline, node_use.survey(dataset, timeline, period_window(timeline, "all"))


def map_bytes(folder, jobs):
    """What the browser is sent for 10,000 nodes, each with an outage and a reason of its own."""
    from clusteruse.questions.node_use import node_map
    from clusteruse.render.helpdesk import map_view
    from plots.packing import pack

    write_nodes(folder / "jobs.txt", nodes=10_000, jobs=jobs)
    with (folder / "why.jsonl").open("w") as out:
        for number in range(10_000):
            down = START + timedelta(minutes=number * 7919 % (DAYS * 1400))
            reason = {"reason": f"ticket {number * 2654435761 % 2**32:x}: DIMM errors"}
            for why, time, more in (("down", down, reason), ("up", down + timedelta(hours=9), {})):
                line = {"why": f"node-{why}", "time": f"{time.isoformat()}Z", **more}
                print(json.dumps(line | {"node": node_name(number)}), file=out)
    timeline, found = _survey(folder)
    check(found.outages.height, 10_000, "outages")
    return len(pack(map_view(timeline, found, node_map(found))))


def _map(work):
    size = map_bytes(work / "ten-thousand-nodes", 500_000) / 1000
    return under("The map of 10,000 nodes and 10,000 outages", size, 500, "kB")


def _suspects(work):
    def accused(seed, **options):
        path = write_nodes(work / "suspects" / "jobs.txt", seed=seed, **options)
        return set(_survey(path)[1].suspects["node"])

    for nodes, jobs, seeds in ((2000, 100_000, SEEDS), (50, 100_000, PLANTED_SEEDS)):
        alarms = sum(bool(accused(seed, nodes=nodes, jobs=jobs)) for seed in range(seeds))
        name = f"Healthy clusters of {nodes:,} nodes and {jobs:,} jobs with a false alarm"
        yield name, f"{alarms} of {seeds}", "at most 1%", alarms <= seeds / 100
    for kills in (1, 0.5):
        found = [accused(seed, jobs=200_000, kills=kills) for seed in range(PLANTED_SEEDS)]
        hits = sum(node_name(BAD_NODE) in each for each in found)
        others = sum(map(len, found)) - hits
        name = f"A node among 2,000 that kills {kills:.0%} of its jobs for four days"
        yield name, f"found in {hits} of {PLANTED_SEEDS}, with {others} others accused", "", None
