"""Snapshot logs of a 100-core, 10-node machine, written as a string of states."""

import json
from datetime import datetime, timedelta

from tests.support.logs import cli, write

START = datetime(2024, 3, 4)  # a Monday


def counts(used, offline=0, queued=0, total=100):
    nodes = f"nodes_running={-(-used // 10)}, nodes_offline={offline // 10}"
    cores = f"cpu_used={used}, cpu_total={total}"
    return f"{cores}, {nodes}, nodes_total={total // 10}, jobs_queued={queued}"


STATES = {
    ".": counts(90),
    "D": counts(50, offline=50),
    "d": counts(70, offline=20, queued=0).replace("cpu_total=100", "cpu_total=100, cpu_offline=22"),
    "I": counts(40, queued=7),
    "L": counts(180, total=200),
    "0": counts(0, total=0),
    "?": "jobs_queued=3, nodes_running=0, nodes_offline=0, nodes_total=0, cpu_used=, cpu_total=",
}


def story(path, states, minutes=5, start=START):
    """One sample for each letter of STATES. A space is a missing sample."""
    times = (start + timedelta(minutes=minutes * n) for n in range(len(states)))
    pairs = zip(times, states, strict=True)
    return write(path, *(f"{t:%Y-%m-%d %H:%M}, {STATES[s]}" for t, s in pairs if s != " "))


def capacity(*arguments):
    result = cli("capacity", "--json", *arguments)
    assert result.code == 0, result.err
    return json.loads(result.out)
