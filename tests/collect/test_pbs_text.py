import pytest

from clusteruse.collect.counting import count_jobs, count_nodes
from clusteruse.collect.pbs import parse_jobs, parse_nodes
from clusteruse.collect.records import SchedulerError
from tests.collect.outputs import pbsnodes_block, qstat_table

STATE_KEYS = ("nodes_running", "nodes_offline", "cpu_used", "cpu_offline", "cpu_reserved")
THREE_CORES = "jobs = 7.srv/0, 7.srv/1, 8.srv/2"


def counted(text, *keys):
    counts = count_nodes(parse_nodes(text))
    return tuple(counts[key] for key in keys)


def vnode(state, assigned=0, *more, name="a", cpus=8):
    return pbsnodes_block(
        name,
        f"state = {state}",
        "pcpus = 64",
        "resources_available.host = a",
        f"resources_available.ncpus = {cpus}",
        f"resources_assigned.ncpus = {assigned}",
        *more,
    )


def torque(state, *more):
    return pbsnodes_block("a", f"state = {state}", "np = 8", "status = state=down,jobs=1", *more)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (vnode("free", 3, THREE_CORES), (1, 0, 3, 0, 0)),
        (vnode("job-exclusive", 3, THREE_CORES), (1, 0, 3, 0, 0)),
        (vnode("offline", 3, THREE_CORES), (1, 0, 3, 5, 0)),
        (vnode("down,offline"), (0, 1, 0, 8, 0)),
        (vnode("state-unknown"), (0, 1, 0, 8, 0)),
        (vnode("Stale"), (0, 1, 0, 8, 0)),
        (vnode("maintenance"), (0, 1, 0, 8, 0)),
        (vnode("free"), (0, 0, 0, 0, 0)),
        (vnode("sleep"), (0, 0, 0, 0, 0)),
        # A reservation's cores are assigned from its start, used or not.
        (vnode("free", 0, "resv = R1.srv"), (0, 0, 0, 0, 0)),
        (vnode("free", 6, "resv = R1.srv"), (0, 0, 0, 0, 6)),
        (vnode("resv-exclusive", 6, "resv = R1.srv"), (0, 0, 0, 0, 8)),
        (vnode("resv-exclusive", 8, "resv = R1.srv", THREE_CORES), (1, 0, 3, 0, 0)),
        (vnode("offline,resv-exclusive", 8, "resv = R1.srv"), (0, 1, 0, 8, 0)),
        (torque("free", "jobs = 0/7.srv, 1/7.srv, 5/8[2].srv"), (1, 0, 3, 0, 0)),
        (torque("offline", "jobs = 0-2,6/7.srv,4/8.srv"), (1, 0, 5, 3, 0)),
        (torque("down", "power_state = Running"), (0, 1, 0, 8, 0)),
        (torque("down", "power_state = Hibernate"), (0, 0, 0, 0, 0)),
        (torque("reserve"), (0, 0, 0, 0, 8)),
        (torque("free", "note = state = down"), (0, 0, 0, 0, 0)),
    ],
)
def test_node_state(text, expected):
    assert counted(text, *STATE_KEYS) == expected
    assert counted(text, "nodes_total", "cpu_total") == (1, 8)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("free", 3, THREE_CORES), ("down",), (1, 0, 3, 8, 0)),
        (("free",), ("offline",), (0, 0, 0, 8, 0)),
        (("offline",), ("offline",), (0, 1, 0, 16, 0)),
    ],
)
def test_the_vnodes_of_a_host_are_one_node(first, second, expected):
    text = vnode("free", cpus=0) + vnode(*first, name="a[0]") + vnode(*second, name="a[1]")
    assert counted(text, *STATE_KEYS) == expected
    assert counted(text, "nodes_total", "cpu_total") == (1, 16)


def test_a_shared_resource_counts_on_the_vnode_that_owns_it():
    text = vnode("free") + vnode("free", "@a", name="a[0]", cpus="@a")
    assert counted(text, "cpu_total") == (8,)


GPUS = ("resources_available.ngpus = 4", "resources_assigned.ngpus = 3")
GPU_STATUS = "gpu_status = gpu[1]=gpu_state=Unallocated;x=1,gpu[0]=gpu_state=Exclusive;x=1"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (vnode("free", 3, THREE_CORES, *GPUS), (3, 4)),
        (vnode("free", 8, "resv = R1.srv", *GPUS), (0, 4)),
        (vnode("free", 8, "resv = R1.srv", THREE_CORES, *GPUS), (None, 4)),
        (torque("free", "jobs = 0/7.srv", "gpus = 2", GPU_STATUS), (1, 2)),
        (torque("free", "jobs = 0/7.srv", "gpus = 2"), (None, 2)),
        (torque("free", "gpus = 2"), (0, 2)),
    ],
)
def test_gpus(text, expected):
    assert counted(text, "gpu_used", "gpu_total") == expected


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("Connection refused\n", "not part of a node"),
        ("garbage\n", "not a node"),
        (vnode("<various>"), "unknown state"),
        (vnode("free", -4), "resources_assigned.ncpus of node a is '-4'"),
        (vnode("free", 0, "comment = see\n     state = down"), "not part of a node"),
        (torque("free", "jobs = 7.srv/0"), "as a job slot"),
        ('{"nodes": {"a": {"state": "fr', "not a JSON list"),
        ('{"nodes": [1]}', "not a JSON list"),
        (
            '{"nodes": {"a": {"state": "free", "jobs": ["7.srv"], "resv": "R1.srv",'
            ' "resources_assigned": {"ncpus": 8}}}}',
            "how much of a reservation",
        ),
    ],
)
def test_unreadable_nodes(text, why):
    with pytest.raises(SchedulerError, match=why):
        parse_nodes(text)


def test_jobs():
    plain = [(f"{number}.srv", state) for number, state in enumerate("RRQHEWSCF")]
    begun = [("20[].srv", "B"), ("20[1].srv", "X"), ("20[2].srv", "R"), ("20[3].srv", "Q")]
    waiting = [("21[].srv", "Q"), ("21[1].srv", "Q"), ("21[2].sr*", "Q")]
    held = [("22[].srv", "H"), ("22[1].srv", "Q"), ("22[2].srv", "H")]
    assert count_jobs(parse_jobs(qstat_table(*plain, *begun, *waiting, *held))) == {
        "jobs_running": 2 + 1,
        "jobs_queued": 1 + 1 + 2,
        "jobs_held": 1 + 2,
        "jobs_exiting": 1,
        "cpu_queued": None,
    }


def test_no_queued_job_means_no_queued_cores():
    assert count_jobs(parse_jobs(qstat_table(("1.srv", "R"))))["cpu_queued"] == 0


def test_unreadable_jobs():
    with pytest.raises(SchedulerError, match="not a job"):
        parse_jobs(qstat_table(("1.srv", "R")) + "2.srv   cut")
