"""`clusteruse collect` against Slurm's own daemons, running real jobs."""

import json
import time
from datetime import datetime

import pytest

from clusteruse.questions.nodes import down_now, wait_reasons
from clusteruse.windows import period_window
from tests.collect.outputs import by_queue, values, why_lines
from tests.support.causes import most_failing
from tests.support.logs import cli, load
from tests.support.pages import opened, rows
from tests.support.slurm import FILLED

pytestmark = pytest.mark.slurm


def sampled(host):
    done = host.collect("--scheduler", "slurm")
    assert (done.returncode, done.stderr) == (0, "")
    assert host.logged().endswith(done.stdout)
    return values(done.stdout)


def test_a_busy_cluster_as_it_drains(host, live):
    gpu_job = live.fill()
    assert sampled(host) == FILLED

    comment = "comment=State=DOWN CPUAlloc=1\nNodeName=ghost CPUTot=64"
    live.run("scontrol", "update", "nodename=n1", comment)
    theirs = {"SQUEUE_USERS": "nobody", "SQUEUE_STATES": "PD", "SQUEUE_PARTITION": "secret"}
    host.env |= theirs | {"SCONTROL_FUTURE": "1", "SLURM_CLUSTERS": "other"}
    assert sampled(host) == FILLED

    live.run("scontrol", "update", "nodename=n1", "state=drain", "reason=fan State=IDLE")
    found = sampled(host)
    assert (found["nodes_running"], found["nodes_offline"]) == ("1", "1")
    assert found["cpu_offline"] == str(8 + 2)

    live.run("scontrol", "requeuehold", gpu_job)
    live.wait_for(lambda: live.jobs("%T").count("PENDING") == 8, "the requeued job")
    found = sampled(host)
    assert (found["jobs_running"], found["jobs_held"]) == ("2", "3")
    assert (found["cpu_used"], found["gpu_used"]) == ("2", "0")


def test_an_idle_cluster_then_reserved_then_in_maintenance(host, live):
    def state():
        found = sampled(host)
        assert found["jobs_running"] == found["jobs_queued"] == found["cpu_used"] == "0"
        return found["nodes_offline"], found["cpu_offline"], found["cpu_reserved"]

    def wait_for_flag(flag):
        live.wait_for(lambda: flag in live.run("scontrol", "show", "node", "n1"), flag)

    assert state() == ("1", "8", "0")
    reservation = ("reservationname=r", "starttime=now", "duration=60", "users=root", "nodes=n1")
    live.run("scontrol", "create", *reservation)
    wait_for_flag("+RESERVED")
    assert state() == ("1", "8", "8")
    live.run("scontrol", "update", "reservationname=r", "flags=maint")
    wait_for_flag("+MAINT")
    assert state() == ("2", "16", "0")


def test_why_nodes_are_down_and_jobs_wait_by_queue(host, live):
    def collected():
        done = host.collect("--scheduler", "slurm", "--by-queue")
        assert (done.returncode, done.stderr) == (0, "")
        return by_queue(done)

    def view(queue=None):
        dataset = load(host.logs)
        series = dataset.sampled[dataset.choose(queue=queue)]
        return dataset, series, period_window(series, "1d")

    def down(queue=None):
        return sorted(down_now(*view(queue)[:2]).select("node", "state", "reason").rows())

    live.fill()
    live.submit("--partition=batch,secret", "--hold")
    lines = collected()
    assert lines[None] == FILLED | {"jobs_held": "3"}
    keys = ("nodes_total", "cpu_used", "jobs_running", "jobs_queued", "jobs_held")
    assert [lines["batch"][key] for key in keys] == ["2", "4", "1", "5", "3"]
    assert [lines["secret"][key] for key in keys] == ["1", "2", "2", "0", "1"]
    now = dict(wait_reasons(*view()).select("reason", "now").rows())
    assert (now.pop("JobHeldUser"), now.pop("BeginTime")) == (3, 1)
    assert (now.keys() <= {"Resources", "Priority"}, sum(now.values())) == (True, 4)
    assert wait_reasons(*view("secret")).select("reason", "now").rows() == [("JobHeldUser", 1)]
    [n2] = down()
    assert (n2[0], n2[2], down("secret")) == ("n2", "maintenance", [])

    reason, began = 'fan [3] is "loud", cpu_used=1', int(time.time())
    live.run("scontrol", "update", "nodename=n1", "state=drain", f"reason={reason}")
    ended = time.time()
    collected()
    assert down() == [("n1", "draining", reason), n2]
    since = datetime.fromisoformat(why_lines(host.logs, "nodes")[-1]["since"])
    assert began <= since.timestamp() <= ended

    live.run("scontrol", "update", "nodename=n1", "state=resume")
    live.wait_for(lambda: "RESPONDING" not in live.run("scontrol", "show", "node", "n1"), "n1")
    collected()
    assert down() == [n2]
    failures = most_failing(*view("secret")).select("node", "outages", "last_reason")
    assert failures.rows() == [("n1", 1, reason)]


def sampled_by_queue(host, *keys):
    done = host.collect("--scheduler", "slurm", "--by-queue")
    assert (done.returncode, done.stderr) == (0, "")
    return {queue: tuple(map(line.get, keys)) for queue, line in by_queue(done).items()}


def start(slurm, *options):
    job = slurm.submit("--mem=10", *options)
    slurm.wait_for(lambda: f"{job} RUNNING" in slurm.jobs("%i %T"), f"job {job} running")
    return job


def test_a_jobs_efficiencies_are_sacct_s_and_its_page_shows_the_node_set_down(host, live):
    def recorded(job, fields):
        lines = live.run("sacct", "-nP", "--noconvert", f"--jobs={job}", f"--format={fields}")
        return [line.split("|") for line in lines.splitlines()]

    work = "--wrap=timeout 2 sha256sum /dev/zero; true"
    busy = live.submit("--ntasks=2", "--mem=100", "--time=2", "--acctg-freq=1", "--hold", work)
    # A job that ends before slurmdbd has heard of it is recorded without its request.
    live.wait_for(lambda: recorded(busy, "TimelimitRaw") == [["2"]], "the job's request")
    live.run("scontrol", "release", busy)
    killed = start(live, "--no-requeue")
    live.wait_for(lambda: recorded(busy, "State") == [["COMPLETED"]] * 2, "a finished job")
    sampled(host)
    live.run("scontrol", "update", "nodename=n1", "state=down", "reason=DIMM *B2* failed")
    try:
        live.wait_for(lambda: recorded(killed, "State")[:1] == [["NODE_FAIL"]], "a killed job")
        sampled(host)
    finally:
        live.run("scontrol", "update", "nodename=n1", "state=resume")
    assert host.collect("--jobs", "--from", datetime.now().date()).returncode == 0

    job, step = recorded(busy, "TotalCPU,CPUTimeRAW,ElapsedRaw,MaxRSS")
    minutes, seconds = map(float, job[0].split(":"))
    peak = float(step[3].rstrip("K")) * (1024 if step[3].endswith("K") else 1)
    assert seconds > 0 and peak > 0
    [run] = json.loads(cli("job", busy, host.logs, "--json").out)["runs"]
    assert run["hosts"] == ["n1"]
    assert [run[f"{key}_efficiency_percent"] for key in ("cpu", "memory", "time_limit")] == (
        pytest.approx(
            [100 * (60 * minutes + seconds) / int(job[1]), peak / 2**20, 100 * int(job[2]) / 120]
        )
    )
    page = opened(host.logs, page="job", job=killed)
    [outage] = rows(page, "Nodes that went down")
    assert (outage["node"], outage["reason"]) == ("n1", "DIMM *B2* failed")
    assert 'while it was there. The reason given was "DIMM *B2* failed".' in page.code[0].value


def test_an_exclusive_job_waits_for_whole_nodes(host, wide):
    start(wide, "--partition=wide", "-N4", "--exclusive")
    wide.submit("--partition=wide", "-N8", "--exclusive")
    wide.wait_for(lambda: "PENDING Resources" in wide.jobs(), "a job that waits for nodes")
    found = sampled_by_queue(host, "cpu_total", "cpu_used", "cpu_queued")
    assert found["wide"] == ("64", "32", "64")
    assert found[None] == (str(64 + 16), "32", "64")  # without the login node's 8

    wide.submit("--partition=wide", "-N8")
    wide.wait_for(lambda: "PENDING None" not in wide.jobs(), "a reason for each pending job")
    assert sampled_by_queue(host, "cpu_queued")["wide"] == (str(64 + 8),)


def test_two_partitions_on_one_node_each_count_their_own_jobs(host, wide):
    keys = ("cpu_used", "cpu_other", "gpu_used")
    start(wide, "--partition=batch", "--ntasks=5", "--gres=gpu:1")
    start(wide, "--partition=secret", "--ntasks=1")
    assert sampled_by_queue(host, *keys) == {
        None: ("6", None, "1"),
        "batch": ("5", "1", "1"),
        "secret": ("1", "5", "0"),
        "wide": ("0", None, None),
    }

    # Both have their shards on the GPU that is left, which stays in use while either runs.
    first = start(wide, "--partition=secret", "--gres=shard:1")
    start(wide, "--partition=secret", "--gres=shard:2")
    found = sampled_by_queue(host, *keys)
    assert [found[None], found["batch"]] == [("8", None, "2"), ("5", "3", "1")]
    assert found["secret"] == ("3", "5", "1")
    wide.run("scancel", first)
    wide.wait_for(lambda: len(wide.jobs()) == 3, "the job gone")
    assert sampled_by_queue(host, *keys)["secret"] == ("2", "5", "1")


def test_a_resized_job_keeps_each_size_and_a_running_one_is_brought_up_to_date(host, wide):
    def pulled():
        done = host.collect("--jobs", "--from", datetime.now().date())
        assert (done.returncode, done.stderr) == (0, "")
        rows = []
        for file in sorted(host.logs.glob("*.sacct")):
            header, *lines = (line.split("|") for line in file.read_text().splitlines())
            rows += [dict(zip(header, line, strict=True)) for line in lines if line[0] == job]
        return rows

    def recorded(field):
        return wide.run("sacct", "-DXnP", f"--jobs={job}", f"--format={field}").split()

    job = start(wide, "--partition=wide", "--nodelist=w[1-2]", "--exclusive", "--wckey=a|b\nc")
    wide.wait_for(lambda: recorded("State") == ["RUNNING"], "the job's record")
    [before] = pulled()
    wide.wait_for(lambda: int(recorded("ElapsedRaw")[0]) > int(before["ElapsedRaw"]) + 1, "time")
    assert int(pulled()[0]["ElapsedRaw"]) > int(before["ElapsedRaw"]) + 1

    wide.run("scontrol", "update", f"job={job}", "nodelist=w1")
    wide.wait_for(lambda: recorded("State") == ["RESIZING", "RUNNING"], "both sizes")
    assert [row["State"] for row in pulled()] == ["RESIZING", "RUNNING"]
    wide.empty()
    wide.wait_for(lambda: "CANCELLED" in recorded("State"), "the job's end")
    assert [(r["State"][:9], r["NodeList"], r["NCPUS"], r["WCKey"]) for r in pulled()] == [
        ("RESIZING", "w[1-2]", "16", "a%7Cb c"),
        ("CANCELLED", "w1", "8", "a%7Cb c"),
    ]
