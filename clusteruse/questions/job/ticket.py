"""A job in plain sentences, for its owner. They name no other user, and guess no cause."""

from collections.abc import Iterator
from datetime import datetime

import polars as pl

from clusteruse import words
from clusteruse.questions.job.context import Run, Wait
from clusteruse.questions.job.explain import Job, busy_cores, gpu_load
from clusteruse.questions.nodes import node_list
from clusteruse.questions.waste.rules import enough_cores, enough_memory, enough_time
from clusteruse.words import count, exact_length, joined
from logparse.jobs.records import FINISHED, RUNNING, WAITING

_ENDINGS = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "was cancelled",
    "TIMEOUT": "was stopped at its time limit",
    "OUT_OF_MEMORY": "ran out of memory",
    "NODE_FAIL": "was ended by the failure of a node",
    "BOOT_FAIL": "was ended as a node failed to boot",
    "PREEMPTED": "was preempted",
    "REQUEUED": "was requeued",
    "DEADLINE": "missed its deadline",
}
_MEASURED_FROM = 300  # seconds. Memory is sampled, and a shorter job may peak in between
_TOO_MUCH = 0.5  # a request is cut only where less than this share of it is needed
_MOST_TOLD = 3


def sentences(job: Job) -> list[str]:
    parts = (_parts, _outcome, _nodes, _wait, _use, _next_time)
    return [words.printable(text.replace(words.SPACE, " ")) for part in parts for text in part(job)]


def _at(job: Job, time: datetime) -> str:
    return words.minute(job.clock.wall(time))


def _parts(job: Job) -> Iterator[str]:
    if job.rows.height == 1:
        return
    rows = job.rows.filter(pl.col("id").is_last_distinct()) if job.is_array else job.rows
    state = pl.coalesce(pl.col("state", "phase").cast(pl.String)).str.to_lowercase()
    counts = rows.group_by(state.str.replace_all("_", " ")).agg(pl.sum("tasks"))
    ordered = counts.sort("tasks", "state", descending=[True, False]).rows()
    noun = "run" if not job.is_array else "component" if "+" in job.run["id"] else "task"
    listed = joined([f"{number:,} {state}" for state, number in ordered])
    which = job.run["id"] if job.is_array else f"run {job.place + 1}"
    total = count(int(rows["tasks"].sum()), noun)
    yield f"Job {job.id} has {total}: {listed}. What follows is about {which}."


def _outcome(job: Job) -> Iterator[str]:
    run = job.run
    subject = f"Job {run['id']}" + (f" ({words.name(run['name'])})" if run["name"] else "")
    if run["tasks"] > 1:
        subject += f", an array of {count(run['tasks'], 'task')},"
    ending = _ENDINGS.get(run["state"], f"ended as {run['state']}" if run["state"] else "ended")
    zone = f" {job.clock.zone}" if job.clock.zone else ""
    on = ""
    if job.nodes:
        listed = node_list(job.nodes)
        on = f" on {listed if len(listed) <= 60 else count(len(job.nodes), 'node')}"
    if run["phase"] == WAITING:
        yield f"{subject} had not started by {_at(job, run['reached'])}{zone}, when the logs end."
    elif run["start"] is None:
        when = f" at {_at(job, run['end'])}{zone}" if run["end"] else ""
        yield f"{subject} {ending}{when}, without having started."
    elif run["runaway"]:
        yield (
            f"{subject} started{on} at {_at(job, run['start'])}{zone}. It has no end on record, "
            "long past its time limit."
        )
    elif run["phase"] == RUNNING:
        doing = "suspended" if run["state"] == "SUSPENDED" else "still running"
        yield (
            f"{subject} started{on} at {_at(job, run['start'])}{zone}, and was {doing} after "
            f"{exact_length(run['run_seconds'])}, when its record was taken."
        )
    else:
        yield (
            f"{subject} started{on} at {_at(job, run['start'])}{zone}, and {ending} after "
            f"{exact_length(run['run_seconds'])}{_exit(run)}."
        )


def _exit(run: Run) -> str:
    code, _, signal = (run["exit_code"] or "0").partition(":")
    if run["state"] != "FAILED":
        return ""
    if code != "0":
        return f", with exit code {code}"
    return f", on signal {signal}" if signal not in ("", "0") else ""


def _nodes(job: Job) -> Iterator[str]:
    for suspect in job.suspects[:_MOST_TOLD]:
        yield (
            f"Around then, {suspect['failed_jobs']:,} of the {suspect['jobs']:,} jobs on "
            f"{suspect['node']} failed, far more than the same users' jobs did elsewhere."
        )
    if job.outages is None:
        return
    own = job.outages.filter(id=job.run["id"])
    together = own.group_by("run", "ended", "since", "reason", "planned", maintain_order=True)
    for each in together.agg("node").tail(_MOST_TOLD).to_dicts():
        late = (each["since"] - each["ended"]).total_seconds() if each["ended"] else 0
        it = "it" if each["run"] == job.run["run"] else "another run of it"
        when = f"{exact_length(late)} after {it} ended" if late > 1 else f"while {it} was there"
        listed = node_list(each["node"])
        subject = f"Node {listed} was" if len(each["node"]) == 1 else f"Nodes {listed} were"
        reason = each["reason"] or "maintenance" * each["planned"]
        why = f'The reason given was "{reason[:200]}".' if reason else "No reason is on record."
        yield f"{subject} taken out of service at {_at(job, each['since'])}, {when}. {why}"
    if own.is_empty() and job.run["state"] in ("FAILED", "NODE_FAIL") and not job.suspects:
        yield "No outage of its nodes is on record for that time."


def _wait(job: Job) -> Iterator[str]:
    run, wait = job.run, job.wait
    if wait is None:
        return
    if run["submit"] and (held := (wait.window.start - run["submit"]).total_seconds()) >= 60:
        yield f"It became eligible to start {exact_length(held)} after it was submitted."
    seconds = wait.window.length.total_seconds()
    where = f" in the queue {words.name(run['queue'])}" if run["queue"] else ""
    if not wait.is_notable and run["start"]:
        yield f"It waited less than a minute{where}."
        return
    said = f"It {'had waited' if run['phase'] == WAITING else 'waited'} {exact_length(seconds)}"
    yield f"{said}{where}."
    yield from _meanwhile(wait)
    if wait.events is not None and wait.events.height:
        numbers = wait.events["kind"].value_counts().sort("kind").rows()
        told = [kind if kind == "maintenance" else count(number, kind) for kind, number in numbers]
        yield f"For the nodes of that queue, the logs also show {joined(told)} in that time."


def _meanwhile(wait: Wait) -> Iterator[str]:
    if wait.like_median_s is not None and wait.like_p95_s is not None:
        size = f" of {wait.size}" if wait.size else ""
        yield (
            f"Half of the {wait.like_jobs:,} other jobs{size} that started there within a week "
            f"waited up to {exact_length(wait.like_median_s)}, and 95% up to "
            f"{exact_length(wait.like_p95_s)}."
        )
    said = []
    if wait.queue_utilization_percent is not None:
        said.append(f"the queue was {wait.queue_utilization_percent:.0f}% full")
    elif wait.queue_cores is not None and wait.queue_most_cores:
        said.append(
            f"the queue's jobs held {wait.queue_cores:,.0f} cores "
            f"(the most in those weeks was {wait.queue_most_cores:,.0f})"
        )
    if others := round(wait.queue_waiting_jobs or 0):
        said.append(f"{count(others, 'other job')} waited there")
    if wait.cluster_utilization_percent is not None:
        said.append(f"the cluster was {wait.cluster_utilization_percent:.0f}% full")
    if said:
        yield f"On average meanwhile, {joined(said)}."


def _use(job: Job) -> Iterator[str]:
    run, said = job.run, []
    if (cores := busy_cores(run)) is not None:
        said.append(f"{cores} of its {count(run['cores'], 'core')} on average")
    if run["memory_efficiency_percent"] is not None:
        used, given = (words.memory(run[key]) for key in ("memory_used", "memory_requested"))
        said.append(f"{used} of its {given} of memory")
    if (share := run["time_limit_efficiency_percent"]) is not None and run["state"] != "TIMEOUT":
        said.append(f"{words.percent(share)} of its limit of {exact_length(run['time_limit'])}")
    if said:
        yield f"It used {joined(said)}."
    if job.gpus is not None:
        which = "that its user held on" if job.gpus["is_named"][0] else "of"
        yield f"The GPUs {which} its nodes had a mean load of {gpu_load(job.gpus):.0f}%."
    if "charge" in job.recorded_figures:
        so_far = " so far" * (run["phase"] == RUNNING)
        yield f"Its charge{so_far} is {job.charging.text(run['charge'])}."


def _next_time(job: Job) -> Iterator[str]:
    """Only a run that completed shows what is needed. An array's request must fit all its tasks."""
    run = job.run
    short_of = {
        "TIMEOUT": ("time", run["time_limit"] and exact_length(run["time_limit"])),
        "OUT_OF_MEMORY": (
            "memory",
            run["memory_requested"] and words.memory(run["memory_requested"]),
        ),
    }
    if run["state"] in short_of:
        what, had = short_of[run["state"]]
        than = f" than {had}" if had else ""
        yield f"Next time, ask for more {what}{than}. The logs cannot say how much more it needs."
    if run["state"] != "COMPLETED" or run["phase"] != FINISHED or not run["run_seconds"]:
        return
    is_like = pl.col("id") == run["id"] if "+" in run["id"] else pl.lit(True)
    done = job.rows.filter(is_like, pl.col("run_seconds") > 0, state="COMPLETED")
    most = done.select(
        pl.max("run_seconds", "memory_used"),
        cores=(pl.col("cpu_seconds") / pl.col("run_seconds")).max(),
    ).row(0, named=True)
    is_measured, cuts, judged = most["run_seconds"] >= _MEASURED_FROM, [], []
    # A GPU job's cores mostly wait for its GPUs, and no CPU time at all is a failure to measure.
    if is_measured and most["cores"] and (run["cores"] or 0) > 1 and not run["gpus"]:
        judged.append("cores")
        if most["cores"] < _TOO_MUCH * run["cores"]:
            cuts.append(count(min(enough_cores(most["cores"]), run["cores"] - 1), "core"))
    if is_measured and most["memory_used"] and run["memory_requested"]:
        judged.append("memory")
        enough = enough_memory(most["memory_used"])
        if (
            most["memory_used"] < _TOO_MUCH * run["memory_requested"]
            and enough < run["memory_requested"]
        ):
            cuts.append(f"{words.memory(enough)} of memory in all")
    if run["time_limit"]:
        judged.append("time")
        enough = enough_time(most["run_seconds"])
        if most["run_seconds"] < _TOO_MUCH * run["time_limit"] and enough < run["time_limit"]:
            cuts.append(f"a time limit of {exact_length(enough)}")
    if cuts:
        yield f"Next time, for the same work, ask for {joined(cuts)}."
    elif judged:
        yield f"Its request for {joined(judged)} can stay as it is."
