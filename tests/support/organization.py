"""A small centre: two colleges, with a job for each account whose core-hours are a power of two."""

import clusteruse

HEADER = "JobID|JobName|User|Group|Account|Partition|Submit|Start|End|State|AllocCPUS\n"
# account: user, group, cores. Each runs for one hour.
JOBS = {
    "quarks": ("ana", "g-ana", 1),
    "stars": ("bo", "g-bo", 2),
    "physics": ("ana", "g-ana", 4),
    "cells": ("cy", "g-cy", 8),
    "stray": ("dee", "g-dee", 16),
}
PEOPLE = (
    "user,name,email,Career stage\nana,Åsa Test,ana@example.org,student\nbo,,,staff\ncy,C Test,,\n"
)
ACCOUNTS = """\
account,name,parent,pi,Funder
sci,"Science, College of",,,
physics,Physics,sci,bo,State
quarks,Quark soup,physics,,
stars,,physics,ana,Trust
med,Medicine,,,
cells,,med,cy,
"""
SETTINGS = """\
logs = "logs"
timezone = "UTC"
[organization]
people = "people.csv"
accounts = "accounts.csv"
levels = ["college", "department"]
"""


def centre(folder, settings=SETTINGS, accounts=ACCOUNTS, people=PEOPLE):
    """Returns its settings file."""
    (folder / "logs").mkdir(exist_ok=True)
    times = "2024-03-01T00:00:00|2024-03-01T01:00:00|2024-03-01T02:00:00"
    rows = (
        f"{number}|of-{user}|{user}|{group}|{account}|batch|{times}|COMPLETED|{cores}\n"
        for number, (account, (user, group, cores)) in enumerate(JOBS.items(), start=1)
    )
    (folder / "logs/jobs.sacct").write_text(HEADER + "".join(rows))
    for name, text in {"people.csv": people, "accounts.csv": accounts}.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    (folder / "clusteruse.toml").write_text(settings)
    return folder / "clusteruse.toml"


def hours_by(logs, by, **more):
    logs = logs if isinstance(logs, clusteruse.Logs) else clusteruse.open(config=logs)
    return dict(logs.query("core_hours", by, **more).frame.select(by, "core_hours").rows())
