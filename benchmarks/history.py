"""Ten million jobs: commands beside DuckDB, and a server that follows them as they grow."""

import json
import shutil
import statistics
import sys
import time
from collections import defaultdict, deque
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

from benchmarks import inputs
from benchmarks.commands import CLUSTERUSE, check, run, spent, typical, warm
from benchmarks.table import faster, under

APPENDS = 50
_PEER = Path(__file__).with_name("peer_sacct.py")
_WEEK = ("--from", "2021-03-15", "--to", "2021-03-22")  # no job of February runs so late
_ZOOMS = ("from=2021-03-01&to=2022-03-01", "from=2021-03-01&to=2021-03-08")
_JOBS = "page=jobs&period=all"
_FILTERS = ("users=user000", "accounts=project0", "queues=general", "states=COMPLETED")
_GROUPINGS = ("user", "account", "queue", "state", "size")
VIEWS = {
    "Usage page: All, a year or a week, slowest": (["period=all", *_ZOOMS], 20),
    "Jobs page: zoom to a year or a week, slowest": ([f"page=jobs&{z}" for z in _ZOOMS], 20),
    "Jobs page: a filter on All, slowest": ([f"{_JOBS}&{each}" for each in _FILTERS], 40),
    "Jobs page: a grouping on All, slowest": ([f"{_JOBS}&by={each}" for each in _GROUPINGS], 40),
}


def rows(work, parts, rounds):
    folder, truth = inputs.accounting(work, "ten-million", "make_jobs.py", "10000000", "--monthly")
    if "ten-million" in parts:
        yield from _commands(work, folder, truth, rounds)
    if "following" in parts:
        yield from _server(folder, rounds)


def _commands(work, folder, truth, rounds):
    month = work / "one-month"
    month.mkdir(exist_ok=True)
    shutil.copy2(folder / "2021-03.txt", month)
    run(CLUSTERUSE, "cache", "clear")
    warm(folder)
    runs = defaultdict(list, first=[by_user(folder, truth)])
    week = _core_seconds(run(*_query(month), *_WEEK))
    for _ in range(rounds):
        warm(folder)
        runs["peer"].append(run(sys.executable, _PEER, folder / "*.txt"))
        check(len(json.loads(runs["peer"][-1].printed)), len(truth), "DuckDB's users")
        by_user(folder, truth)
        runs["cached"].append(by_user(folder, truth))
        runs["week"].append(by_user(folder, week, *_WEEK))
        runs["month"].append(by_user(month, week, *_WEEK))
        with growing(folder) as append:
            append()
            runs["appended"].append(by_user(folder, truth | {"newcomer": 60}))
    runs["list"].append(run("sh", "-c", '"$0" jobs "$1" --list --csv | wc -l', CLUSTERUSE, folder))
    check(int(runs["list"][0].printed), 10_000_001, "lines of the list")
    found = {name: typical(each) for name, each in runs.items()}
    peer = found["peer"].seconds

    yield "DuckDB's bare group-by", spent(found["peer"]), "", None
    first = found["first"]
    result = f"{spent(first)}; {first.seconds / peer:.1f}× the time"
    name = "`query --metric core_hours --by user`, first read"
    yield name, result, "under 1,500 MB", first.megabytes < 1500
    yield faster("The same from the cache", found["cached"].seconds, peer, 8)
    yield under("Its peak memory", found["cached"].megabytes, 600, "MB")
    yield faster("The same, right after one appended line", found["appended"].seconds, peer, 5)
    ratio = found["week"].seconds / found["month"].seconds
    result = f"{found['week'].seconds:.2f} s, {ratio:.2f}× the time"
    yield (
        "One week, beside that week in a folder of one month",
        result,
        "at most 1.5×",
        ratio <= 1.5,
    )
    yield "`jobs --list --csv`, all ten million", spent(found["list"]), "", None


def _query(path):
    return CLUSTERUSE, "query", path, "--metric", "core_hours", "--by", "user", "--json"


def _core_seconds(done):
    return {row["user"]: row["core_hours"] * 3600 for row in json.loads(done.printed)["data"]}


def by_user(path, truth, *flags):
    done = run(*_query(path), *flags)
    found = _core_seconds(done)
    for user, seconds in truth.items():
        check(found[user], seconds, f"{path}, core-seconds of {user}")
    return done


@contextmanager
def growing(folder):
    """A function that appends a job of 60 core-seconds, newer than all, and returns its end."""
    file = max(folder.iterdir())
    size, added = file.stat().st_size, count(1)
    with file.open() as lines:  # not all at once: a child's peak memory starts from this process's
        header, last = next(lines).rstrip("\n"), deque(lines, 1)[0].rstrip("\n")
    cells = dict(zip(header.split("|"), last.split("|"), strict=True))
    after = datetime.fromisoformat(f"{file.stem}-01") + timedelta(days=45)

    def append():
        number = next(added)
        id, end = int(cells["JobIDRaw"]) + number, after + timedelta(minutes=number)
        start = (end - timedelta(minutes=1)).isoformat()
        job = cells | dict.fromkeys(("Submit", "Eligible", "Start"), start)
        job |= {"JobID": id, "JobIDRaw": id, "User": "newcomer", "State": "COMPLETED"}
        job |= {"End": end.isoformat(), "Elapsed": "00:01:00", "NNodes": 1, "NCPUS": 1}
        job |= {"AllocTRES": "billing=1,cpu=1,mem=500M,node=1", "NodeList": "node100"}
        with file.open("a") as out:
            print(*job.values(), sep="|", file=out)
        return end

    try:
        yield append
    finally:
        with file.open("r+b") as out:
            out.truncate(size)


def _server(folder, rounds):
    """Each view is asked of a real server, by a new viewer, and timed to the page's end."""
    from benchmarks import viewers
    from tests.support.browser import serving

    def until_shown(end):
        started = time.perf_counter()
        while time.perf_counter() - started < 120:
            with viewers.connected(url) as socket:
                whole, newest = viewers.view(socket, _JOBS)
            if whole and f"{end:%Y-%m-%d %H:%M}" in newest:
                return time.perf_counter() - started
        raise SystemExit(f"the page says “{newest}”, and not {end}")

    run(CLUSTERUSE, "cache", "clear")
    warm(folder)
    queries = [query for own, _ in VIEWS.values() for query in own]
    command = [CLUSTERUSE, "serve", folder, "--cores", "40000"]
    with serving(command) as url, growing(folder) as append:
        load, first = viewers.timed(url, "period=all"), viewers.timed(url, _JOBS)
        taken = [[viewers.timed(url, query) for query in queries] for _ in range(rounds)]
        waits, memory = [], []
        for number in range(APPENDS):
            # After a pause the page waits for new lines. Otherwise it first shows what it has.
            time.sleep(16 if number < rounds else 0)
            waits.append(until_shown(append()))
            memory.append(viewers.megabytes(url.pid))
        peak = Path(f"/proc/{url.pid}/status").read_text().split("VmHWM:")[1].split()[0]

    def share(name, seconds, parts):
        result = f"{seconds:.2f} s, 1/{load / seconds:.0f} of the load"
        return name, result, f"under 1/{parts}", seconds < load / parts

    yield "A server's uncached load, to the first whole page", f"{load:.1f} s", "", None
    yield "Its first Jobs page, which builds the sums", f"{first:.1f} s", "", None
    medians = dict(zip(queries, map(statistics.median, zip(*taken, strict=True)), strict=True))
    for name, (own, parts) in VIEWS.items():
        yield share(name, max(medians[query] for query in own), parts)
    seconds = statistics.median(waits[:rounds])
    yield share("From an appended line to the whole Jobs page", seconds, 25)
    yield under("The server's peak memory", int(peak) * 1024 / 1e6, 1500, "MB")
    thirds = viewers.by_thirds(memory)
    result = f"{', '.join(f'{each:,.0f}' for each in thirds)} MB"
    level = max(thirds) < 1500 and viewers.is_level(thirds)
    yield f"Its memory, by thirds of {APPENDS} appends", result, "under 1,500 MB, and level", level
