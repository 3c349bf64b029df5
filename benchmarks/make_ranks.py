"""Synthetic Ascend profiles of the demo's training job. Prints the right answers as JSON."""

import json
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np

from clusteruse.demo.ranks import Training, simulate

SCHEMA = """
CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE STEP_TIME (id, startNs, endNs);
CREATE TABLE META_DATA (name, value);
CREATE TABLE TASK (startNs, endNs, globalTaskId INTEGER, taskType);
CREATE TABLE COMPUTE_TASK_INFO (name, globalTaskId INTEGER PRIMARY KEY, opType, taskType);
CREATE TABLE COMMUNICATION_OP (opName, startNs, endNs, groupName, opType);
CREATE TABLE CANN_API (startNs, endNs, name);
"""
TYPES = {"allreduce": "hcom_allReduce_", "recv": "hcom_receive_"}


def write_database(path, events, metadata=None):
    """Events are (kind, name, start, end), and for communication also its group."""
    strings, tables = {}, {}

    def text(value):
        return strings.setdefault(value, len(strings))

    def add(table, *row):
        tables.setdefault(table, []).append(row)

    for number, (kind, name, start, end, *group) in enumerate(events):
        if kind == "step":
            add("STEP_TIME", int(name), start, end)
        elif kind == "host":
            add("CANN_API", start, end, text(name))
        elif kind == "memory":
            add("TASK", start, end, number, text("MEMCPY_ASYNC"))
        elif kind == "compute":
            add("TASK", start, end, number, text("KERNEL_AICORE"))
            add("COMPUTE_TASK_INFO", text(name), number, text(name), text("AI_CORE"))
        else:
            add("COMMUNICATION_OP", text(name), start, end, text(group[0]), text(TYPES[kind]))
    tables["STRING_IDS"] = [(number, value) for value, number in strings.items()]
    for name, value in (metadata or {}).items():
        add("META_DATA", name, json.dumps(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"PRAGMA synchronous = OFF; {SCHEMA}")
        for table, rows in tables.items():
            if rows:
                marks = ", ".join("?" * len(rows[0]))
                database.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
    return path


def pytorch_database(folder, rank):
    output = folder / f"rank{rank}_ascend_pt" / "ASCEND_PROFILER_OUTPUT"
    return output / f"ascend_pytorch_profiler_{rank}.db"


def write_profiles(folder, job):
    """Returns each kernel's count, sum and quartiles, from the simulation itself."""
    operations = list(simulate(job, 1_750_000_000))
    for rank in range(job.ranks):
        events, turns, groups = [], Counter(), {}
        for kind, name, way, starts, durations in operations:
            times = starts[rank], starts[rank] + durations[rank]
            if way is None:
                events.append((kind, name, *times))
                continue
            members = job.group(way, rank)
            group = f"{way}{members[0]}"
            groups.setdefault(group, members)
            turns[group] += 1
            events.append((kind, f"{TYPES[kind]}_{group}_{turns[group]}_1", *times, group))
        info = {group: {"global_ranks": list(members)} for group, members in groups.items()}
        metadata = {"distributed_args": job.distributed_args, "parallel_group_info": info}
        write_database(pytorch_database(folder, rank), events, metadata)
    kernels = [operation for operation in operations if operation.kind == "compute"]
    truth = {}
    for name in {kernel.name for kernel in kernels}:
        own = np.array([kernel.durations for kernel in kernels if kernel.name == name])
        q1, median, q3 = np.percentile(own, [25, 50, 75]).tolist()
        truth[name] = {"Count": own.size, "SumNs": int(own.sum())}
        truth[name] |= {"Q1Ns": q1, "MedianNs": median, "Q3Ns": q3}
    return truth


if __name__ == "__main__":
    training = Training(tp=8, pp=4, dp=int(sys.argv[2]) // 32, layers=24, slow_ranks={77: 1.2})
    print(json.dumps(write_profiles(Path(sys.argv[1]), training)))
