"""Parse the output of `pbsnodes` and `qstat`, for PBS Pro, OpenPBS and Torque."""

import json
import re
from collections import Counter
from dataclasses import replace

from clusteruse.collect.counting import (
    Job,
    JobState,
    Node,
    count_or_warn,
    parse_count,
    parse_time,
    sum_if_known,
)
from clusteruse.collect.running import SchedulerError, excerpt
from logparse.causes.meanings import HELD, OTHER

Attributes = dict[str, str]  # named as in the text form: "resources_available.ncpus"
Listing = list[tuple[str, Attributes]]  # with the name or id of each

_NCPUS = "resources_available.ncpus"
_RESERVED = {"resv-exclusive", "reserve"}
_IN_SERVICE = _RESERVED | {
    *("free", "busy", "job-busy", "job-exclusive", "job-sharing", "time-shared"),
    *("provisioning", "wait-provisioning", "sleep"),
}
_OUT_OF_SERVICE = {
    *("down", "offline", "offline_by_mom", "maintenance"),
    *("state-unknown", "stale", "unresolvable", "initializing", "mom-list-not-sent"),
}
_POWER_SAVING = {"Standby", "Suspend", "Sleep", "Hibernate", "Shutdown"}  # Torque's power_state

_JOB_STATES = {
    "R": JobState.RUNNING,
    "Q": JobState.QUEUED,
    "H": JobState.HELD,
    "E": JobState.EXITING,
    **dict.fromkeys("WTSUBXMFC", JobState.OTHER),
}
_QSTAT_HEADING = re.compile(r"Job [Ii][Dd]\s.*|[- ]+")
# Id, then the state from the right, because a job's name may hold spaces.
_QSTAT_ROW = re.compile(r"(\d\S*)\s.*\s(\S)\s+(\S+)")
_QUEUE_ROW = re.compile(r"^(\S+) +\S+ +\S+ +(?:yes|no) +(?:yes|no) ", re.MULTILINE)
# A job's comment names users, resources and times. The first of these that it holds is its reason.
_COMMENTS = {
    "^job (run at|started on|held by|array began)": None,  # left from an earlier state
    "can never run|does not exist|not enough total|largest placement set": "CanNeverRun",
    "not started|not an execution queue": "QueueStopped",
    "dedicated time": "ReservedForMaintenance",
    "prime": "TimeOfDay",
    "running subjobs": "JobArrayTaskLimit",
    "limit|amount of (queue|server) resource|zero shares| mission |formula threshold": "Limit",
    "top job|starving|strict|draining system|backfill": "Priority",
    "licen[sc]e": "Licenses",
    "ineligible state(?!: job-)": "ReqNodeNotAvail",
    "insufficient|not enough|no available|in use|too few|ineligible state|nodes not available"
    "|preempt enough|confirmed reservation": "Resources",
    "^not running": OTHER,
}
# A queued job is eligible to run, so it waits for cores unless its comment gives another cause.
_WAITS_FOR_CORES = {"Resources", "Priority", OTHER, None}


def parse_nodes(text: str) -> list[Node]:
    """Read `pbsnodes -a` or `-av`, as text or JSON."""
    is_json = text.lstrip().startswith("{")
    listed = dict(_from_json(text, "nodes")) if is_json else _from_text(text)
    nodes = {name: _node(name, attributes) for name, attributes in listed.items()}
    # A host that is given no cores is a login or head node. One never heard from has no number.
    compute = {
        node.host
        for name, node in nodes.items()
        if node.has_job or listed[name].get(_NCPUS, listed[name].get("np")) != "0"
    }
    return [node for node in nodes.values() if node.host in compute or not compute]


def parse_jobs(text: str) -> list[Job]:
    """Read `qstat -t`, as a table or with `-f` as text or JSON.

    Each lists an array's parent `12[]` and its subjobs `12[3]`.
    """
    if text.lstrip().startswith("{"):
        listed = _from_json(text, "Jobs")
    else:
        listed = _from_full_text(text) if text.lstrip().startswith("Job Id:") else _from_table(text)
    parents = {id.partition("[")[0]: job for id, job in listed if "[]" in id}
    running = Counter(id.partition("[")[0] for id, job in listed if job.get("job_state") == "R")
    jobs = []
    for id, attributes in listed:
        if "[]" not in id:
            parent = parents.get(array := id.partition("[")[0], {})
            at_limit = 0 < (parse_count(parent.get("max_run_subjobs", "")) or 0) <= running[array]
            jobs.append(_job(attributes, parent, at_limit))
    return jobs


def parse_queues(text: str) -> list[str]:
    """Read `qstat -Q`."""
    return _QUEUE_ROW.findall(text)


def _from_text(text: str) -> dict[str, Attributes]:
    listed: dict[str, Attributes] = {}
    attributes = None
    for line in filter(str.strip, text.split("\n")):
        pair = re.fullmatch(r"\s+(\S+) =(.*)", line)
        if pair and attributes is not None and pair[1] not in attributes:
            attributes[pair[1]] = pair[2].strip()
        elif re.fullmatch(r"\S+\s*", line) and line.strip() not in listed:
            attributes = listed[line.strip()] = {}
        else:  # also a repeat, which is how a comment with line breaks would pose as an attribute
            raise SchedulerError(f"not part of a node: {excerpt(line)}")
    return listed


def _from_table(text: str) -> Listing:
    listed = []
    for line in map(str.strip, text.split("\n")):
        if row := _QSTAT_ROW.fullmatch(line):
            listed.append((row[1], {"job_state": row[2], "queue": row[3]}))
        elif line and not _QSTAT_HEADING.fullmatch(line):
            raise SchedulerError(f"not a job: {excerpt(line)}")
    return listed


def _from_full_text(text: str) -> Listing:
    """Read `qstat -f`, which wraps a long value with a line break and a tab.

    A job's variables keep their own line breaks, so other lines are passed over, and the first
    attribute of a name wins.
    """
    _, *parts = re.split(r"(?m)^Job Id: *(\S+) *$", text.replace("\n\t", ""))
    listed = []
    for id, block in zip(parts[::2], parts[1::2], strict=True):
        attributes = dict(reversed(re.findall(r"^ +(\S+) = (.*)", block, re.MULTILINE)))
        if "job_state" in attributes:
            listed.append((id, attributes))
    return listed


def _from_json(text: str, key: str) -> Listing:
    try:
        # Not strict, because a comment may hold raw control characters.
        listed = json.loads(text, strict=False).get(key, {})
        return [(name, _flatten(attributes)) for name, attributes in listed.items()]
    except (ValueError, AttributeError, RecursionError) as error:
        raise SchedulerError(f"not a JSON list of {key.lower()}: {excerpt(text)}") from error


def _flatten(node: dict[str, object]) -> Attributes:
    flat: Attributes = {}
    for name, value in node.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{resource}": str(amount) for resource, amount in value.items()}
        else:
            flat[name] = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return flat


def _node(name: str, attributes: Attributes) -> Node:
    if "state" not in attributes:
        raise SchedulerError(f"not a node: {excerpt(name)}")
    states = {state.strip() for state in attributes["state"].lower().split(",")}
    unrecognized = states - _IN_SERVICE - _OUT_OF_SERVICE
    power = attributes.get("power_state", "Running")
    if "sleep" in states or power in _POWER_SAVING:
        states.discard("down")  # silent because it was switched off to save energy
    elif power != "Running":
        states.discard("down")  # which may or may not be a fault
        unrecognized.add(power)
    unknown = [f"state {excerpt(state)}" for state in sorted(unrecognized)]
    node = (_torque_node if "np" in attributes else _vnode)(name, attributes, states, unknown)
    faults = frozenset(states & _OUT_OF_SERVICE)
    node = replace(
        node,
        out_of_service=bool(faults) or (None if unrecognized else False),
        queues=(attributes["queue"],) if attributes.get("queue") else None,
        unknown=tuple(unknown),
    )
    if not faults:
        return node
    return replace(
        node,
        faults=faults,
        reason=attributes.get("comment") or attributes.get("note", ""),
        since=parse_time(attributes.get("last_state_change_time", ""), "%a %b %d %H:%M:%S %Y"),
    )


def _torque_node(name: str, attributes: Attributes, states: set[str], unknown: list[str]) -> Node:
    cpus, gpus = _amount(attributes, "np", unknown), _amount(attributes, "gpus", unknown)
    jobs = attributes.get("jobs", "")
    # Entries are `0/7.srv, 1/7.srv`, or in a later release `0-3,6/7.srv,4/8.srv`.
    if (used := _slots(re.sub(r"/[^,]*", "", jobs))) is None:
        unknown.append(f"job slots {excerpt(jobs)}")
    gpu_states = re.findall(r"gpu_state=(\w+)", attributes.get("gpu_status", ""))
    unrecognized = set(gpu_states) - {"Exclusive", "Shared", "Unallocated", "Unavailable"}
    gpus_used: int | None = 0
    if jobs and gpus != 0:
        unknown += [f"GPU state {excerpt(state)}" for state in sorted(unrecognized)]
        known = len(gpu_states) == gpus and not unrecognized
        gpus_used = sum(state in ("Exclusive", "Shared") for state in gpu_states) if known else None
    return Node(
        host=name,
        cpus=cpus,
        cpus_used=used,
        cpus_reserved=cpus if states & _RESERVED else 0,
        has_job=bool(jobs),
        gpus=gpus,
        gpus_used=gpus_used,
    )


def _slots(spans: str) -> int | None:
    """Count the different numbers in `0-3,6`."""
    slots: set[int] = set()
    for entry in filter(str.strip, spans.split(",")):
        if not (span := re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", entry.strip())):
            return None
        slots.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return len(slots)


def _vnode(name: str, attributes: Attributes, states: set[str], unknown: list[str]) -> Node:
    cpus = _amount(attributes, _NCPUS, unknown)
    assigned = _amount(attributes, "resources_assigned.ncpus", unknown)
    gpus_used = _amount(attributes, "resources_assigned.ngpus", unknown)
    jobs = attributes.get("jobs", "")
    slots = jobs.count("/")  # the text form has one `job/slot` for each core; JSON has none
    used = assigned if "resources_assigned.ncpus" in attributes else slots
    reserved: int | None = 0
    if "resv" in attributes or states & _RESERVED:
        # What is assigned includes started reservations, whether or not jobs run in them.
        if jobs and used and not slots:
            unknown.append("number of cores in use in a reservation")
            used = None
        elif used is not None:
            used = min(used, slots)
        reserved = cpus if states & _RESERVED else assigned
        if not jobs:
            gpus_used = 0
        elif gpus_used and (used != assigned or states & _RESERVED):
            gpus_used = None
    return Node(
        host=attributes.get("resources_available.host") or attributes.get("Mom") or name,
        cpus=cpus,
        cpus_used=used,
        cpus_reserved=reserved,
        has_job=bool(jobs or used),
        gpus=_amount(attributes, "resources_available.ngpus", unknown),
        gpus_used=gpus_used,
    )


def _amount(attributes: Attributes, key: str, unknown: list[str]) -> int | None:
    """Read a node's resource. PBS omits a 0, and `@other` is counted on that other vnode."""
    value = attributes.get(key, "0")
    return 0 if value.startswith("@") else count_or_warn(value, key, unknown)


def _job(attributes: Attributes, parent: Attributes, array_at_limit: bool) -> Job:
    letter = attributes.get("job_state", "")
    if letter == "Q" and parent.get("job_state") in ("H", "W"):
        letter = parent["job_state"]  # no subjob can start while its array is held back
    attributes = parent | attributes
    state = _JOB_STATES.get(letter, JobState.UNKNOWN)
    queues = (attributes["queue"],) if attributes.get("queue") else ()
    if state is JobState.UNKNOWN:
        unknown = (f"state {excerpt(letter)}",)
        return Job(state, 0, queues, cpus_held=None, gpus_held=None, unknown=unknown)
    if state in (JobState.HELD, JobState.OTHER):
        return Job(state, 0, queues, HELD if state is JobState.HELD else None)
    why = None
    if state is JobState.QUEUED:
        why = "JobArrayTaskLimit" if array_at_limit else _reason(attributes)
        if why not in _WAITS_FOR_CORES:
            return Job(state, 0, queues, why)
    cpus = gpus = None
    notes: tuple[str, ...] = ()
    if attributes.keys() - {"job_state", "queue"}:  # which is all that the table has
        cpus, gpus = _request(attributes) if state is JobState.QUEUED else _allocation(attributes)
        notes = ("number of cores in qstat -f",) if cpus is None else ()
    if state is JobState.QUEUED:
        return Job(state, cpus, queues, why, unknown=notes)
    return Job(state, 0, queues, cpus_held=cpus, gpus_held=gpus, unknown=notes)


def _reason(job: Attributes) -> str | None:
    if job.get("queue_type") == "R":
        return "Routing"
    comment = job.get("comment", "").lower()
    return next((code for words, code in _COMMENTS.items() if re.search(words, comment)), None)


def _allocation(job: Attributes) -> tuple[int | None, int | None]:
    """The cores and GPUs that a started job holds, less any nodes that it has released."""
    if vnodes := job.get("exec_vnode"):  # (a:ncpus=4+b:ncpus=4:ngpus=1)+(c:ncpus=8)
        cpus, gpus = (re.findall(rf":{name}=([^:+)]*)", vnodes) for name in ("ncpus", "ngpus"))
        return sum_if_known(map(parse_count, cpus)), sum_if_known(map(parse_count, gpus))
    if "exec_host" not in job or "Resource_List.select" in job:
        return _request(job)

    def slots(key: str) -> int | None:  # Torque's a/0-3,6+b/0+b/1
        return sum_if_known(_slots(host.rpartition("/")[2]) for host in job.get(key, "").split("+"))

    return slots("exec_host"), slots("exec_gpus")


def _request(job: Attributes) -> tuple[int | None, int | None]:
    """The cores and GPUs that a job asks for."""
    asked = {k.partition(".")[2]: v for k, v in job.items() if k.startswith("Resource_List.")}
    if "select" in asked:  # PBS adds up the chunks itself, with the site's defaults
        cpus = (
            parse_count(asked["ncpus"]) if "ncpus" in asked else _chunks(asked["select"], "ncpus")
        )
        return cpus, parse_count(asked.get("ngpus", "0"))
    # Torque has several ways to ask. Each `-L` request has its number of tasks and their cores.
    tasks = [
        f"{count}:ppn={job.get(key.replace('task_count', 'lprocs'), '1')}"
        for key, count in job.items()
        if key.startswith("req_information.task_count.")
    ]
    nodes = asked.get("nodes") or "+".join(tasks)
    if asked.keys() & {"size", "mppwidth"}:  # a Cray's, in units that the site chooses
        return None, None
    spread = sum_if_known([_chunks(nodes, "ppn"), parse_count(asked.get("procs", "0"))])
    on_one_node = parse_count(asked.get("ncpus", "1"))
    cpus = None if spread is None or on_one_node is None else max(spread, on_one_node)
    return cpus, _chunks(nodes, "gpus", 0) if nodes else parse_count(asked.get("ngpus", "0"))


def _chunks(request: str, name: str, default: int = 1) -> int | None:
    """Sum a resource over `2:ppn=8:fast+n7:ppn=4`. A part without a number first is one node."""
    total = 0
    for chunk in filter(None, request.partition("#")[0].split("+")):
        each = re.search(rf"(?:^|:){name}=([^:]*)", chunk)
        if (amount := parse_count(each[1]) if each else default) is None:
            return None
        total += amount * (parse_count(chunk.partition(":")[0]) or 1)
    return total
