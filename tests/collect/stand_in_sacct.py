"""A stand-in for sacct, which selects from the jobs in ./jobs.json as Slurm 22.05 was seen to.

./fault.json can make it misbehave when an argument holds some text. Calls are noted in ./calls.
The fields in ./lacking are refused.
"""

import json
import os
import sys
import time
from datetime import datetime
from pathlib import Path


def epoch(text):
    return time.time() if text == "now" else datetime.fromisoformat(text).timestamp()


def selected(jobs, options):
    if "--jobs" in options:
        return [job for job in jobs if str(job["JobIDRaw"]) in options["--jobs"].split(",")]
    start, end = epoch(options["--starttime"]), epoch(options["--endtime"])

    def overlaps(row, since):
        return since is not None and since <= end and (row.get("End") or end) >= start

    def listed(job):
        by_state = "--state" in options and overlaps(job, job.get("Start") or job.get("End"))
        return by_state or overlaps(job, job.get("Eligible"))

    return [
        job | {"steps": [step for step in job["steps"] if overlaps(step, step["Start"])]}
        for job in filter(listed, jobs)
    ]


def main():
    options = dict(argument.partition("=")[::2] for argument in sys.argv[1:])
    assert {"--allusers", "--duplicates", "--parsable2", "--noconvert"} <= options.keys()
    assert os.environ["SLURM_TIME_FORMAT"] == "%s"
    assert not [name for name in os.environ if name.startswith(("SACCT_", "SLURM_CLUSTERS"))]
    with open("calls", "a") as calls:
        print(options.get("--starttime", "by id")[:10], file=calls)

    fields, delimiter = options["--format"].split(","), options["--delimiter"]
    for field in Path("lacking").read_text().split() if Path("lacking").exists() else ():
        if field in fields:
            sys.exit(f'sacct: error: Invalid field requested: "{field}"')
    print(delimiter.join(fields))
    for job in selected(json.loads(Path("jobs.json").read_text()), options):
        ids = ("JobID", "JobIDRaw")
        steps = [step | {i: f"{job[i]}.{step['JobName']}" for i in ids} for step in job["steps"]]
        for row in (job, *steps):
            values = (row.get(field, "") for field in fields)
            print(delimiter.join("Unknown" if value is None else str(value) for value in values))

    if Path("fault.json").exists():
        when, fault = json.loads(Path("fault.json").read_text())
        if when in " ".join(sys.argv):
            sys.stdout.flush()
            if fault == "kill":
                os.kill(os.getppid(), 9)  # the collector that asked
            elif fault == "hang":
                time.sleep(100)
            sys.exit("sacct: error: Connection refused")


if __name__ == "__main__":
    main()
