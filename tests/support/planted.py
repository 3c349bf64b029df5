"""Logs with a name wherever one could hide. Every name has SECRET in it."""

import json
import zipfile

from tests.support.accounting import sacct
from tests.support.logs import steady, write

SECRET = "zebedee"
GRANT = '[[allocations]]\naccount = "zebedeelab"\ncore_hours = 100\nfrom = 2024-03-01\n'
GRANT += "to = 2024-12-31"
_HEADER = "JobID|User|Group|Account|Partition|State|Start|End|Timelimit|NCPUS|JobName"


def plant(folder):
    """Finished runs of 8, 4 and 2 core-hours, of which the first two are zebedeelab's."""
    sacct(
        folder / "zebedee-home" / "zebedee.txt",
        _HEADER,
        "1|zebedee3|zebedeegrp|zebedeelab|cpu|COMPLETED|@08:00|@10:00|04:00:00|4|zebedee-fold",
    )
    sacct(
        folder / "zebedee-home" / "zebedee2.txt",
        _HEADER,
        "1|zebedee1|zebedeegrp|zebedeelab|cpu|COMPLETED|@08:00|@10:00|04:00:00|4|zebedee-fold",
        "2|zebedee2|zebedeegrp|zebedeelab|cpu|FAILED|@09:00|@10:00|04:00:00|4|zebedee-train",
        "3|zebedee1||zebedeeorg|cpu|COMPLETED|@11:00|@12:00|04:00:00|2|",
        "4|zebedee1|zebedeegrp|zebedeeorg|cpu|RUNNING|@08:00|Unknown|00:10:00|6|zebedee-runaway",
        '5|zebedee1|zebedeegrp|zebedeelab|cpu|COMPLETED|a"zebedee"b|@10:00|04:00:00|4|zebedee-bad',
        "6|zebedee1|zebedeegrp",
    )
    write(
        folder / "2024-03-01.log",
        *steady("2024-03-01 08:00", 48, pairs="cpu_used=4, cpu_total=40, jobs_queued=3"),
        "2024-03-01 12:00, cpu_used=zebedee, cpu_total=40 asked by zebedee",
        "2024-03-01 12:05, cpu_used=4, zebedee=1, zebedee=2",
        "zebedee logged in",
    )
    said = {"time": "2024-03-01T11:55:00Z", "node": "n1", "reason": "zebedee broke it"}
    write(
        folder / "causes.jsonl",
        json.dumps({"why": "node-down", **said}),
        json.dumps({"why": "node-zebedee", **said}),
        json.dumps({"why": "jobs-waiting", "time": said["time"], "jobs": {"Priority": 3}}),
    )
    write(folder / "notes.txt", "zebedee wrote this")
    (folder / "zebedee-link").symlink_to("zebedee-home")
    job = {"job_id": 7, "user": "zebedee1", "time": {"start": ["zebedee"], "submission": 1}}
    write(folder / "jobs.json", json.dumps({"meta": {"Slurm": {}}, "jobs": [job]}))
    with zipfile.ZipFile(folder / "old.zip", "w") as archive:
        archive.writestr("zebedee.log", "intact")
    (folder / "old.zip").write_bytes(
        (folder / "old.zip").read_bytes().replace(b"intact", b"broken")
    )
    return folder
