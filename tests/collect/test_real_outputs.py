"""Outputs recorded at real sites, against counts that were made independently."""

import gzip
import json

import pytest

from clusteruse.collect import pbs, slurm
from clusteruse.collect.counting import count_jobs, count_nodes
from tests.collect.outputs import by_queue, why_lines
from tests.support.needs import real_data


def recorded(name):
    raw = real_data(f"scheduler/{name}").read_bytes()
    expected = json.loads(real_data("scheduler/expected.json").read_text()).get(name)
    return (gzip.decompress(raw) if name.endswith(".gz") else raw).decode(), expected


def out_of_service(expected):
    return sum(
        n for state, n in expected["states"].items() if "offline" in state or "down" in state
    )


def test_pbs_pro_nodes():
    text, expected = recorded("pbs-live/pbspro-pbsnodes-a.txt")
    counts = count_nodes(pbs.parse_nodes(text))
    assert counts["nodes_total"] == expected["nodes"]
    assert counts["cpu_total"] == expected["cores_total"]
    assert counts["cpu_used"] == expected["cores_assigned"]
    assert counts["nodes_offline"] == out_of_service(expected)  # none of them has a job
    assert counts["nodes_running"] == text.count(" jobs = ")
    assert counts["cpu_offline"] == 9 * 48 + 24


def test_torque_nodes():
    text, expected = recorded("pbs-live/torque-pbsnodes-a.txt.gz")
    counts = count_nodes(pbs.parse_nodes(text))
    assert counts["nodes_total"] == expected["nodes"]
    assert counts["cpu_total"] == expected["cores_total"]
    assert counts["cpu_used"] == expected["cores_in_use"]
    assert counts["nodes_offline"] == out_of_service(expected)  # none of them has a job
    assert counts["nodes_running"] == text.count(" jobs = ")
    assert counts["cpu_offline"] == 3 * 12 + 7 * 8
    assert "gpu_total" not in counts


def test_torque_jobs():
    text, expected = recorded("pbs-live/torque-qstat.txt")
    jobs = pbs.parse_jobs(text)
    assert len(jobs) == sum(expected["states"].values())
    assert count_jobs(jobs) == {
        "jobs_running": expected["states"]["R"],
        "jobs_queued": expected["states"]["Q"],
        "jobs_held": 0,
        "jobs_exiting": 0,
        "cpu_queued": None,
    }


def test_slurm_nodes():
    text, expected = recorded("slurm-live/scontrol-nodes-oneline-26.05.txt")
    counts = count_nodes(slurm.parse_nodes(text))
    assert counts["nodes_total"] == expected["nodes"]
    assert counts["cpu_total"] == expected["cores_total"]
    assert counts["cpu_used"] == expected["cores_in_use"]
    assert counts["nodes_running"] == text.count("State=MIXED")
    assert (counts["gpu_used"], counts["gpu_total"]) == (0, 10 * 4)


def test_a_host_of_three_vnodes_is_one_node():
    counts = count_nodes(pbs.parse_nodes(recorded("pbs-live/pbsnodes-vnodes.json")[0]))
    assert (counts["nodes_total"], counts["nodes_running"]) == (1, 1)
    assert (counts["cpu_used"], counts["cpu_total"]) == (42, 2 * 188)


def test_openpbs_node_with_nothing_assigned():
    counts = count_nodes(pbs.parse_nodes(recorded("pbs-live/openpbs-pbsnodes-a.json")[0]))
    assert (counts["nodes_running"], counts["cpu_used"], counts["cpu_total"]) == (0, 0, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("moment", "cores", "jobs"),
    [
        ("busy", ["25", "24", "0", "0"], ["5", "3", "1"]),
        ("suspended", ["21", "8", "0", "0"], ["4", "1", "1"]),
        ("reserved-offline", ["4", "32", "8", "8"], ["1", "1", "0"]),
    ],
)
def test_a_live_openpbs(host, moment, cores, jobs):
    folder = real_data(f"openpbs-live/{moment}")
    host.script("pbsnodes", f"cat '{folder}/pbsnodes-av.txt'")
    answers = "-t) cat qstat-t.txt;; *json) cat qstat-ft.json;; -f*) cat qstat-ft.txt;;"
    host.script("qstat", f"cd '{folder}'; case \"$*\" in {answers} esac")
    done = host.collect("--by-queue")
    assert (done.returncode, done.stderr) == (0, "")
    whole, queue = by_queue(done).values()
    assert (whole["cpu_total"], whole["nodes_total"]) == ("32", "4")
    assert [whole[f"cpu_{key}"] for key in ("used", "queued", "reserved", "offline")] == cores
    assert [queue["cpu_used"], queue["cpu_queued"]] == cores[:2]
    for line in (whole, queue):
        assert [line[f"jobs_{key}"] for key in ("running", "queued", "held")] == jobs
    if moment == "reserved-offline":
        assert why_lines(host.logs, "waiting")[0]["jobs"] == {"Resources": 1}
