"""A small site whose users have habits."""

import json
from datetime import datetime, timedelta
from itertools import count

from tests.support.logs import cli, write

HEADER = "JobID|User|Account|Partition|QOS|State|Submit|Start|End|TimelimitRaw|AllocTRES|TotalCPU|"
HEADER += "NTasks|MaxRSS|NodeList|JobName"
FIRST = datetime(2024, 3, 1)
_IDS = count(1)


def job(user, cores=32, hours=10, busy=None, **more):
    """A job's lines. Unless `more` says otherwise, it uses what it asks for."""
    usual = {"id": next(_IDS), "account": "lab", "queue": "cpu", "qos": "normal", "name": "fit"}
    usual |= {"state": "COMPLETED", "day": 0, "limit": hours, "nodes": 1, "gb": 8, "used_gb": 7}
    own = usual | {"gpus": 0, "hosts": "n1"} | more
    start = FIRST + timedelta(days=own["day"])
    times = "|".join(each.isoformat() for each in (start, start, start + timedelta(hours=hours)))
    cpu = round(3600 * hours * (cores if busy is None else busy))
    memory, gpus = (
        f",mem={own['gb']}G" * bool(own["gb"]),
        f",gres/gpu={own['gpus']}" * bool(own["gpus"]),
    )
    shared = f"{own['account']}|{own['queue']}|{own['qos']}|{own['state']}|{times}"
    shared += f"|{round(60 * own['limit'])}|cpu={cores},node={own['nodes']}{memory}{gpus}"
    shared += f"|{cpu // 3600:02}:{cpu // 60 % 60:02}:{cpu % 60:02}"
    return [
        f"{own['id']}|{user}|{shared}|||{own['hosts']}|{own['name']}",
        f"{own['id']}.batch||{shared}|1|{own['used_gb']}G|{own['hosts']}|batch",
    ]


def site(folder, jobs, *settings, people=("ana", "ben", "cai")):
    """Returns its settings file. `good` has a job that fills a node of 64 cores and 256 GB."""
    lines = (line for each in (*jobs, job("good", 64, gb=256, used_gb=200)) for line in each)
    write(folder / "logs" / "jobs.txt", HEADER, *lines)
    rows = (f"{user},{user.title()} Test,{user}@example.org" for user in people)
    write(folder / "people.csv", "user,name,email", *rows)
    top = [
        'logs = "logs"',
        'timezone = "UTC"',
        'cluster = "Test"',
        'organization.people = "people.csv"',
    ]
    return write(folder / "clusteruse.toml", *top, *settings)


def notices(config, *flags):
    result = cli("notices", "--json", "--config", config, *flags)
    assert result.code == 0, result.err
    return json.loads(result.out)


def wasted(config, *flags):
    return {
        notice["user"]: {each["rule"]: each["wasted"] for each in notice["findings"]}
        for notice in notices(config, *flags)["notices"]
    }


def told(user, day, status="sent", **more):
    """A line of the record, as its first version has it."""
    start, end = (f"{FIRST + timedelta(days=d):%Y-%m-%dT%H:%M:%S}Z" for d in (day - 30, day))
    entry = {"version": 1, "time": end, "status": status, "user": user}
    entry |= {"email": f"{user}@example.org", "message_id": f"<{user}.{day}@example.org>"}
    return json.dumps(entry | {"from": start, "to": end, "rules": ["serial_job"]} | more)
