"""`clusteruse collect` against Slurm's own daemons, running real jobs."""

import pytest

from tests.collect.outputs import values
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
