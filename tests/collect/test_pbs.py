import pytest

from clusteruse.collect.counting import count_jobs, count_nodes, count_queues, count_reasons
from clusteruse.collect.pbs import parse_jobs, parse_nodes
from clusteruse.collect.running import SchedulerError
from tests.collect.outputs import case, pbsnodes_block, qstat_block, qstat_table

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
        (vnode("offline_by_mom"), (0, 1, 0, 8, 0)),
        (vnode("initializing"), (0, 1, 0, 8, 0)),
        (vnode("unresolvable"), (0, 1, 0, 8, 0)),
        (vnode("job-busy", 3, THREE_CORES), (1, 0, 3, 0, 0)),
        (vnode("busy"), (0, 0, 0, 0, 0)),
        (vnode("provisioning"), (0, 0, 0, 0, 0)),
        (vnode("wait-provisioning"), (0, 0, 0, 0, 0)),
        (torque("MOM-list-not-sent"), (0, 1, 0, 8, 0)),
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
    assert parse_nodes(text)[0].unknown == ()


def test_a_torque_node_that_is_yet_to_be_told_of_the_others():
    assert counted(case("torque-node-state/pbsnodes.txt"), "cpu_total", "cpu_offline") == (32, 16)


@pytest.mark.parametrize(
    ("text", "named", "expected"),
    [
        (vnode("<various>"), "state '<various>'", (0, None, 0, None, None)),
        (vnode("free,novel", 3, THREE_CORES), "state 'novel'", (1, 0, 3, None, 0)),
        (torque("down,novel"), "state 'novel'", (0, 1, 0, 8, 0)),
        (torque("down", "power_state = Dozing"), "state 'Dozing'", (0, None, 0, None, None)),
        (vnode("free", -4), "resources_assigned.ncpus '-4'", (0, 0, None, 0, 0)),
        (torque("free", "jobs = 7.srv/0"), "job slots '7.srv/0'", (1, 0, None, 0, 0)),
        (
            '{"nodes": {"a": {"state": "free", "jobs": ["7.srv"], "resv": "R1.srv",'
            ' "resources_available": {"ncpus": 8}, "resources_assigned": {"ncpus": 8}}}}',
            "number of cores in use in a reservation",
            (1, 0, None, 0, 0),
        ),
    ],
)
def test_what_is_unknown_empties_only_what_rests_on_it(text, named, expected):
    assert counted(text, *STATE_KEYS) == expected
    assert counted(text, "nodes_total", "cpu_total") == (1, 8)
    assert parse_nodes(text)[0].unknown == (named,)


def test_a_host_that_is_given_no_cores_is_no_node():
    head = pbsnodes_block("head", "state = free", "resources_available.ncpus = 0")
    never_heard_from = pbsnodes_block("new", "state = state-unknown,down")
    assert counted(head + vnode("free") + never_heard_from, "nodes_total") == (2,)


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
        (vnode("free", 0, "comment = see\n     state = down"), "not part of a node"),
        ('{"nodes": {"a": {"state": "fr', "not a JSON list"),
        ('{"nodes": [1]}', "not a JSON list"),
    ],
)
def test_unreadable_nodes(text, why):
    with pytest.raises(SchedulerError, match=why):
        parse_nodes(text)


def test_jobs():
    plain = [(f"{number}.srv", state) for number, state in enumerate("RRQHEWSCFTUM")]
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


def test_a_job_in_an_unknown_state_is_named_and_leaves_no_zero():
    jobs = parse_jobs(qstat_table(("1.srv", "R"), ("2.srv", "Z")))
    assert list(count_jobs(jobs).values()) == [1, None, None, None, None]
    assert jobs[1].unknown == ("state 'Z'",)


def asking(*requests):
    return [f"Resource_List.{request}" for request in requests]


@pytest.mark.parametrize(
    ("attributes", "cores"),
    [
        (asking("ncpus = 20", "nodes = 2", "select = 2:ncpus=8+ncpus=4"), 20),
        (asking("select = 2:ncpus=8:mem=1gb+ncpus=4+3:mem=1gb"), 16 + 4 + 3),
        (asking("nodes = 2:ppn=8:gpus=1"), 16),
        (asking("nodes = n7:ppn=4+3:fast:ppn=2+n8#excl"), 4 + 6 + 1),
        (asking("nodes = 1:ppn=1\n\t6"), 16),
        (asking("nodes = 4"), 4),
        (asking("procs = 12"), 12),
        (asking("ncpus = 6", "nodes = 1"), 6),
        (asking("walltime = 01:00:00"), 1),
        (["req_information.task_count.0 = 3", "req_information.lprocs.0 = 4"], 12),
        (["req_information.task_count.0 = 3", "req_information.lprocs.0 = all"], None),
        (asking("mppwidth = 48"), None),
    ],
)
def test_the_cores_that_a_queued_job_asks_for(attributes, cores):
    [job] = parse_jobs(qstat_block("1.srv", "Q", *attributes))
    assert (job.cpus_awaited, bool(job.unknown)) == (cores, cores is None)


@pytest.mark.parametrize(
    ("attribute", "reason", "cores"),
    [
        ("comment = Not Running: Insufficient amount of resource: ncpus", "Resources", 4),
        ("comment = Not Running: Node is in an ineligible state: job-busy", "Resources", 4),
        ("comment = Not Running: Job would conflict with reservation or top job", "Priority", 4),
        ("comment = Not Running: no permission from the site's hook", "Other", 4),
        ("comment = Job run at Tue Nov 15 at 16:44 on (prime1:ncpus=4)", "Unknown", 4),
        ("comment = Not Running: User has reached server running job li\n\tmit.", "Limit", 0),
        ("comment = Not Running: Queue not started.", "QueueStopped", 0),
        ("comment = Can Never Run: Insufficient amount of resource: ncpus", "CanNeverRun", 0),
        ("queue_type = R", "Routing", 0),
    ],
)
def test_only_a_job_that_waits_for_cores_adds_to_those_queued(attribute, reason, cores):
    jobs = parse_jobs(qstat_block("1.srv", "Q", "Resource_List.ncpus = 4", attribute))
    assert (count_reasons(jobs), count_jobs(jobs)["cpu_queued"]) == ({reason: 1}, cores)


@pytest.mark.parametrize(("limit", "cores"), [(1, 0), (2, 2 * 4)])
def test_subjobs_wait_for_cores_unless_their_array_is_at_its_limit(limit, cores):
    text = qstat_block("7[].srv", "B", "Resource_List.ncpus = 4", f"max_run_subjobs = {limit}")
    text += "".join(qstat_block(f"7[{n}].srv", state) for n, state in enumerate("XRQQ"))
    assert list(count_jobs(parse_jobs(text)).values()) == [1, 2, 0, 0, cores]


def test_a_queue_uses_what_its_jobs_hold():
    function = "Variable_List = F=() {  a\n    job_state = Q\n\n}\nJob Id: 9.srv\n,HOME=/"
    released = ("exec_vnode = (a:ncpus=2+b:ncpus=\n\t3:ngpus=1)+(c:mem=1gb)", *asking("ncpus = 9"))
    jobs = parse_jobs(
        qstat_block("1.srv", "R", *released, function, queue="pro")
        + qstat_block("2.srv", "S", "exec_vnode = (a:ncpus=64)", queue="pro")
        + qstat_block("3[1].srv", "R", "exec_host = a/0-3,\n\t6+b/0+b/1", queue="torque")
        + qstat_block(
            "4.srv", "E", "exec_host = c/0", "exec_gpus = c-gpu/0+c-gpu/1", queue="torque"
        )
        + qstat_block("5.srv", "C", "exec_host = c/1-7", queue="torque")
    )
    counts = count_queues(parse_nodes(vnode("free", 0, *GPUS)), jobs, ["pro", "torque"])
    assert len(jobs) == 5
    assert [(own["cpu_used"], own["gpu_used"]) for own in counts.values()] == [(5, 1), (8, 2)]


def test_unreadable_jobs():
    with pytest.raises(SchedulerError, match="not a job"):
        parse_jobs(qstat_table(("1.srv", "R")) + "2.srv   cut")
