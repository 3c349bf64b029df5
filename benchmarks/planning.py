"""Planning: a million jobs replayed beside their read, and the fitted model on real traces."""

import json
import resource
import statistics
import time
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import polars as pl
from streamlit.proto.BackMsg_pb2 import BackMsg

from benchmarks import inputs, viewers
from benchmarks.commands import CLUSTERUSE, check, run, spent, typical, warm
from clusteruse.query import Query
from clusteruse.questions.planning import fitting, whatif
from clusteruse.questions.planning.model import Rules, Scenario
from clusteruse.questions.planning.subject import subject_of
from clusteruse.questions.planning.workers import Task
from clusteruse.settings import load_settings
from clusteruse.site import Site
from clusteruse.windows import Window, month_edges
from tests.support.browser import serving

# The jobs keep 88 % of these cores busy, so that queues form. A replay's cost is in its queues.
_MACHINE = "[[capacity]]\ncores = 1300\ngpus = 100\n"
_PLANS = {
    "`plan --model easy --no-cache`: the read and one replay": ("--model", "easy"),
    "`plan --add-cores 25% --no-cache`: the read, the fit and two replays": ("--add-cores", "25%"),
}
_TRACES = {
    "KTH SP2": ("traces/kth-sp2.swf.gz", None),
    "MetaCentrum": ("scheduler/swf/metacentrum-wagap-2013.swf.gz", 2176),
}
_OTHER_PAGE = "page=jobs&period=1m"


def rows(work, rounds, data):
    file, _ = inputs.accounting(work, "sacct.txt", "make_jobs.py", "1000000")
    (config := work / "planning.toml").write_text(_MACHINE)
    yield from commands(file, config, min(rounds, 3))
    yield from beside_a_viewer(file, config)
    for name, (relative, cores) in _TRACES.items() if data else ():
        plain, fitted, months = on_later_months(data / relative, cores)
        for model, (error, explained) in (("plain EASY", plain), ("fitted", fitted)):
            result = f"{explained:.0f} % of the mean wait; error {error:.0f} %"
            yield f"{name}, {months} unseen months, {model}", result, "", None


def _cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def commands(file, config, rounds):
    words = {"read": ("jobs",)} | {name: ("plan", *flags) for name, flags in _PLANS.items()}
    runs, cpu = {name: [] for name in words}, {name: [] for name in words}
    for _ in range(rounds):
        warm(file)
        for name, own in words.items():
            before = _cpu_seconds()
            runs[name].append(
                run(CLUSTERUSE, *own, file, "--config", config, "--no-cache", "--json")
            )
            cpu[name].append(_cpu_seconds() - before)
    started = pl.scan_csv(file, separator="|").select((pl.col("Start") != "None").sum()).collect()
    read, read_cpu = typical(runs["read"]), statistics.median(cpu["read"])
    yield "A million jobs: `jobs --no-cache`", f"{spent(read)}, {read_cpu:.1f} s of CPU", "", None
    for name in _PLANS:
        check(json.loads(runs[name][0].printed)["replay"]["jobs"], started.item(), "jobs replayed")
        done, own_cpu = typical(runs[name]), statistics.median(cpu[name])
        ratio = done.seconds / read.seconds
        result = f"{spent(done)}; {ratio:.1f}× the time, {own_cpu / read_cpu:.1f}× the CPU"
        yield name, result, "at most 5×", ratio <= 5


def _workers(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return sum(len(each.read_text().split()) for each in tasks if each.exists())


def beside_a_viewer(file, config):
    """One viewer asks for replays and then leaves, while another opens the Jobs page."""
    with serving([CLUSTERUSE, "serve", file, "--config", config]) as url:
        viewers.timed(url, _OTHER_PAGE)
        alone = statistics.median(viewers.timed(url, _OTHER_PAGE) for _ in range(7))
        with viewers.connected(url) as socket:
            request = BackMsg()
            request.rerun_script.query_string = "page=planning&plan=whatif&period=all&model=easy"
            socket.send(request.SerializeToString())
            deadline = time.monotonic() + 120
            while not _workers(url.pid) and time.monotonic() < deadline:
                time.sleep(0.05)
            meanwhile = statistics.median(viewers.timed(url, _OTHER_PAGE) for _ in range(7))
            if not _workers(url.pid):
                raise SystemExit("no replay was running beside the other viewer")
            with suppress(TimeoutError):  # unread messages would hold the closing up
                while socket.recv(timeout=0.1):
                    pass
            left = time.perf_counter()
        while _workers(url.pid):
            time.sleep(0.05)
        ended = time.perf_counter() - left
    result = f"{meanwhile:.2f} s, against {alone:.2f} s alone"
    yield "Another viewer's Jobs page during a replay", result, "at most 2×", meanwhile <= 2 * alone
    yield "From closing the page to its replay's end", f"{ended:.1f} s", "under 2 s", ended < 2


def on_later_months(path, cores):
    """Replay each month with the rules that were fitted and chosen before it began."""
    subject = subject_of(Site(load_settings([path], cores=cores)).refresh(), Query())
    clock, replays = subject.timeline.clock, {"plain": [], "fitted": []}
    for start, end in list(pairwise(month_edges(subject.window, clock)))[1:]:
        before = whatif.trial_for(
            replace(subject, window=Window(subject.window.start, start)), [()]
        )
        if (fit := fitting.fit(before, clock, Task())) is None:
            continue
        month = whatif.model_for(replace(subject, window=Window(start, end)), [()])
        for name, rules in (("plain", Rules()), ("fitted", fit.rules)):
            waits = month.replay(rules, Scenario(), Task(), name).waits
            replays[name].append(month.jobs.with_columns(waits).drop_nulls("wait"))

    def figures(months):
        jobs = pl.concat(months)
        explained = 100 * jobs["replayed"].sum() / jobs["wait"].sum()
        return fitting.error_percent(jobs, jobs["replayed"]), explained

    return *map(figures, replays.values()), len(replays["plain"])
