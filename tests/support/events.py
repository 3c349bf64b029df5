"""A cluster of ten 10-core nodes as slurmdbd would know it. Times are hours from 2024-03-04 UTC."""

import json
from datetime import UTC, datetime, timedelta

from tests.support.logs import write

START = datetime(2024, 3, 4, tzinfo=UTC)


def time(hours):
    return (START + timedelta(hours=hours)).isoformat()


def event(kind, start, end, **keys):
    when = {"start": time(start), "end": time(end)}
    return json.dumps({"event": kind, "cluster": "c"} | when | keys)


def down(start, end, *nodes):
    return [event("node-down", start, end, node=f"n{node}", cores=10) for node in nodes]


def reserved(start, end, first, last, maintenance=False):
    nodes, cores = f"n[{first}-{last}]", 10 * (last - first + 1)
    return event("reservation", start, end, nodes=nodes, cores=cores, maintenance=maintenance)


def pulled_folder(folder, hours, jobs, *events, size=True, pulled=None, **status):
    """Each job is its start, end and cores, and maybe a reservation."""
    rows = ["JobID|Cluster|User|State|Start|End|NCPUS|Reservation"]
    for number, (start, end, cores, *reservation) in enumerate(jobs, start=1):
        times = (str(int(START.timestamp() + 3600 * each)) for each in (start, end))
        rows.append(f"{number}|c|ann|COMPLETED|{'|'.join(times)}|{cores}|{''.join(reservation)}")
    write(folder / "jobs.sacct", *rows)
    sizes = [event("cluster-size", 0, hours, cores=100)] * size
    write(folder / "events.jsonl", event("events-pulled", *pulled or (0, hours)), *sizes, *events)
    days = {"jobs_from": "2024-03-04", "jobs_reached": "2024-03-04", "jobs_until": time(hours)}
    collector = {"event": "collector", "scheduler": "slurm", "cluster": "c"} | days | status
    write(folder / "collector.jsonl", json.dumps(collector))
    return folder
