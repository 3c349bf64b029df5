"""Core-hours and billing hours on Slurm's own daemons equal sreport's.

sreport knows only whole hours that have passed. So once the jobs have run, every time in the
database is moved back alike, until an hour ends while one of them is still running.
"""

import json
import subprocess
import time
from datetime import UTC, date, datetime, timedelta

import pytest

import clusteruse
from tests.collect.conftest import Host
from tests.support.browser import CLUSTERUSE
from tests.support.slurm import local_slurm

pytestmark = pytest.mark.slurm

HOUR = 3600


def run_jobs(slurm):
    """Returns a time at which two jobs had ended, one was yet to end, and one still runs."""
    slurm.run("sacctmgr", "-i", "add", "account", "science", "description=Sums | parts")
    slurm.run("sacctmgr", "-i", "add", "account", "earth", "parent=science")
    slurm.run("sacctmgr", "-i", "add", "account", "bio", "parent=science")
    slurm.run("sacctmgr", "-i", "add", "account", "geo", "parent=earth")
    slurm.run("sacctmgr", "-i", "add", "user", "root,nobody", "account=bio,geo")
    known = ("scontrol", "show", "assoc_mgr", "flags=assoc")
    slurm.wait_for(lambda: slurm.run(*known).count("UserName=nobody") == 2, "the new users")

    def allocate(user, account, *options):
        return slurm.submit(f"--uid={user}", f"--account={account}", "--chdir=/", *options)

    allocate("root", "bio", "--ntasks=2", "--gres=gpu:1")
    early = [allocate("nobody", "bio", "--ntasks=1"), allocate("root", "geo", "--ntasks=2")]
    late = allocate("nobody", "geo", "--ntasks=3", "--gres=gpu:1")
    slurm.wait_for(lambda: slurm.jobs("%T") == ["RUNNING"] * 4, "four running jobs")
    time.sleep(2)
    slurm.run("scancel", *early)
    time.sleep(2)
    moment = int(time.time())
    time.sleep(2)
    slurm.run("scancel", late)
    states = ("sacct", "--allusers", "-XnP", "--format=State")
    slurm.wait_for(lambda: slurm.run(*states).count("CANCELLED") == 3, "three jobs as ended")
    return moment


def test_hours_by_account_and_user_equal_sreports(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    (tmp_path / "host").mkdir()
    host = Host(tmp_path / "host")
    with local_slurm(tmp_path / "slurm", accounting=True, weights="CPU=2.5,GRES/gpu=10") as slurm:
        moment = run_jobs(slurm)
        slurm.move_times(f"{{}} - {moment % HOUR + HOUR}")
        end = datetime.fromtimestamp(moment - moment % HOUR - HOUR, UTC)
        start, end = (f"{t:%Y-%m-%dT%H:%M}" for t in (end - timedelta(hours=1), end))
        slurm.run("sacctmgr", "-i", "rollup", start, end)
        report = ("cluster", "AccountUtilizationByUser", f"start={start}", f"end={end}")
        options = ("-nP", "-t", "Seconds", "--tres=cpu,billing")
        lines = slurm.run("sreport", *options, *report, "format=Account,Login,TresName,Used")
        host.env |= {name: slurm.env[name] for name in ("PATH", "SLURM_CONF")}
        assert host.collect("--jobs", "--from", date.today() - timedelta(days=2)).returncode == 0
    cells = [line.split("|") for line in lines.splitlines()]
    theirs = {
        (account, user, tres): int(used)
        for account, user, tres, used in cells
        if user and int(used)
    }

    asked = ("--metric", "core_hours,billing_hours", "--by", "account,user", "--timezone", "UTC")
    command = [*CLUSTERUSE, "query", host.logs, *asked, "--from", start, "--to", end, "--json"]
    answer = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    ours = {
        (row["account"], row["user"], tres): row[key] * HOUR
        for row in answer["data"]
        for tres, key in (("cpu", "core_hours"), ("billing", "billing_hours"))
    }
    assert len(theirs) == 8
    assert theirs["bio", "root", "billing"] == theirs["bio", "root", "cpu"] / 2 * (2 * 2.5 + 10)
    assert ours == pytest.approx(theirs)

    site, window = clusteruse.open(host.logs, timezone="UTC"), {"start": start, "end": end}
    sums = {account: int(used) for account, user, tres, used in cells if not user and tres == "cpu"}
    assert sums["science"] == sums["bio"] + sums["earth"] > sums["earth"] > 0
    for account in ("root", "science", "earth"):
        answer = site.query("core_hours", where={"account": account}, **window)
        assert answer.total["core_hours"] * HOUR == pytest.approx(sums[account])
    (top,) = site.query("core_hours", "level1", **window).frame.rows()
    assert top == ("science", "sums | parts", pytest.approx(sums["science"] / HOUR))
