"""Jobs that ran on Slurm's own daemons, through `collect --jobs` to `jobs` and to the page."""

import json
import subprocess
from collections import Counter
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from clusteruse.collect.sacct import Sacct, parse_records
from tests.collect.conftest import Host
from tests.support.browser import CLUSTERUSE, Dashboard, serving

pytestmark = pytest.mark.slurm

ACCOUNT = "live"  # sets these jobs apart from those of other tests on the same Slurm
RUNS = [
    *[("array", "completed")] * 3,
    ("sort|uniq", "completed"),
    ("again", "requeued"),
    ("again", "cancelled"),
    ("cancelled", "cancelled"),
    ("held", "cancelled"),
]


def accounted(slurm, field, *selection):
    """Straight from sacct."""
    query = ("--allusers", "-DXnP", "--starttime=now-1days", f"--format={field}", *selection)
    return slurm.run("sacct", *query).splitlines()


def pull(host):
    done = host.collect("--jobs", "--from", date.today() - timedelta(days=1))
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def report(host, *options):
    command = [*CLUSTERUSE, "jobs", host.logs, "--account", ACCOUNT, "--json", *options]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture(scope="module")
def hosts(shared_slurm, tmp_path_factory):
    """Runs the jobs. One host pulled only while two were running; the other also afterwards."""
    slurm = shared_slurm
    early, late = (Host(tmp_path_factory.mktemp("host")) for _ in range(2))
    for host in (early, late):
        host.env |= {name: slurm.env[name] for name in ("PATH", "SLURM_CONF")}

    def submit(name, *options):
        return slurm.submit(f"--job-name={name}", f"--account={ACCOUNT}", "--mem=10", *options)

    def states():
        selection = (f"--accounts={ACCOUNT}", "--endtime=now", "--state=PD,R,CD,CA,RQ")
        return Counter(state.split()[0] for state in accounted(slurm, "State", *selection))

    def wait_for(**wanted):
        slurm.wait_for(lambda: states() == wanted, wanted)

    slurm.run("sacctmgr", "--immediate", "add", "account", ACCOUNT)
    slurm.run("sacctmgr", "--immediate", "add", "user", "root", f"account={ACCOUNT}")
    slurm.wait_for(lambda: f"Account={ACCOUNT}" in slurm.run("scontrol", "show", "assoc"), ACCOUNT)
    again, cancelled = submit("again", "--ntasks=2"), submit("cancelled")
    held = submit("held", "--hold")
    submit("array", "--array=1-3", "--wrap=sleep 2")
    submit("sort|uniq", "--ntasks=2", "--wrap=srun sleep 2")
    wait_for(COMPLETED=4, RUNNING=2)
    for host in (early, late):
        assert pull(host).endswith(" 2 unfinished\n")

    slurm.run("scancel", cancelled, held)
    slurm.run("scontrol", "requeue", again)
    slurm.wait_for(lambda: slurm.jobs("%T") == ["PENDING"], "the requeued job")
    # Slurm would wait two minutes, and refuses a restart within the same second.
    slurm.run("scontrol", "update", f"job={again}", "starttime=now+3")
    wait_for(COMPLETED=4, CANCELLED=2, REQUEUED=1, RUNNING=1)
    slurm.empty()
    wait_for(COMPLETED=4, CANCELLED=3, REQUEUED=1)
    assert pull(late).endswith(": 4 newly finished, 0 unfinished\n")
    return early, late


def test_running_jobs_count_apart(hosts):
    found = report(hosts[0])
    assert found["jobs"] == 4
    assert found["running_core_hours"] > 0


def test_core_seconds_are_slurms_however_often_they_are_pulled(hosts, shared_slurm):
    host = hosts[1]
    seconds = sum(map(int, accounted(shared_slurm, "CPUTimeRAW", f"--accounts={ACCOUNT}")))
    assert seconds >= 3 * 2 + 2 * 2
    for _ in range(2):
        found = report(host)
        assert (found["jobs"], found["running_core_hours"]) == (len(RUNS), 0)
        assert found["core_hours"] * 3600 == pytest.approx(seconds, abs=0.5)
        assert pull(host).endswith(": 0 newly finished, 0 unfinished\n")

    rows = report(host, "--list")
    assert sorted((row["name"], row["state"].lower()) for row in rows) == sorted(RUNS)
    by_id = Counter()
    for line in accounted(shared_slurm, "JobID,CPUTimeRAW", f"--accounts={ACCOUNT}"):
        by_id[line.split("|")[0]] += int(line.split("|")[1])
    for row in rows:
        by_id[row["id"]] -= round(row["core_hours"] * 3600)
    assert not any(by_id.values())


def test_asking_by_id_finds_the_same_records(hosts, shared_slurm, monkeypatch):
    """This is how jobs that ran past midnight are fetched."""
    monkeypatch.setenv("SLURM_CONF", shared_slurm.env["SLURM_CONF"])
    files = hosts[1].logs.glob("*.sacct")
    filed = {r.key: r for file in files for r in parse_records(file.read_text())}
    assert {record.key: record for record in Sacct(60).look_up(filed)} == filed


@pytest.mark.browser
def test_they_show_on_the_page(hosts, shared_slurm, browser):
    hours = sum(map(int, accounted(shared_slurm, "CPUTimeRAW"))) / 3600
    with (
        serving([*CLUSTERUSE, "serve", hosts[1].logs]) as url,
        browser.new_page(viewport={"width": 1400, "height": 1200}) as tab,
    ):
        page = Dashboard(tab)
        page.page.goto(f"{url}/?page=jobs")
        tile = page.figure("Core-hours").first
        expect(tile).to_be_visible()
        shown = tile.inner_text()
        decimals = len(shown.partition(".")[2])
        assert float(shown) == pytest.approx(hours, abs=0.51 * 10**-decimals)

        page.page.goto(f"{url}/?page=jobs&tab=list")
        for name, _ in RUNS:
            expect(page.cell(name)).to_be_attached()
        assert page.complaints == []
