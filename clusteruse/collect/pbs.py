"""The text of `pbsnodes` and `qstat` to nodes and jobs, for PBS Pro, OpenPBS and Torque."""

import json
import re
from dataclasses import replace

from clusteruse.collect.records import (
    Job,
    JobState,
    Node,
    SchedulerError,
    excerpt,
    moment,
    whole_number,
)
from logparse.causes.meanings import HELD, OTHER

Attributes = dict[str, str]  # named as in the text form: "resources_available.ncpus"

_RESERVED = {"resv-exclusive", "reserve"}
_IN_SERVICE = _RESERVED | {
    *("free", "busy", "job-busy", "job-exclusive", "job-sharing", "time-shared"),
    *("provisioning", "wait-provisioning", "sleep"),
}
_OUT_OF_SERVICE = {
    *("down", "offline", "offline_by_mom", "maintenance"),
    *("state-unknown", "stale", "unresolvable", "initializing"),
}

_JOB_STATES = {
    "R": JobState.RUNNING,
    "Q": JobState.QUEUED,
    "H": JobState.HELD,
    "E": JobState.EXITING,
}
_QSTAT_HEADING = re.compile(r"Job [Ii][Dd]\s.*|[- ]+")
# Id, then the state from the right, because a job's name may hold spaces.
_QSTAT_ROW = re.compile(r"(\d+)(\[\d*\])?\S*\s.*\s([A-Z])\s+(\S+)")
_COMMENTED_ROW = re.compile(r"^(\d+)\S*\s.*\n +(\S.*)", re.MULTILINE)
_QUEUE_ROW = re.compile(r"^(\S+) +\S+ +\S+ +(?:yes|no) +(?:yes|no) ", re.MULTILINE)
# A job's comment names users, resources and times. The first of these that it holds is its reason.
_COMMENTS = {
    "can never run": "CanNeverRun",
    "not started|not an execution queue": "QueueStopped",
    "dedicated time": "ReservedForMaintenance",
    "prime": "TimeOfDay",
    "limit|amount of (queue|server) resource": "Limit",
    "top job|starving|strict|draining system": "Priority",
    "licen[sc]e": "Licenses",
    "ineligible state": "ReqNodeNotAvail",
    "insufficient|not enough|no available|in use": "Resources",
    "^not running": OTHER,
}


def parse_nodes(text: str) -> list[Node]:
    """Read `pbsnodes -a` or `-av`, as text or JSON."""
    listed = _from_json(text) if text.lstrip().startswith("{") else _from_text(text)
    return [_node(name, attributes) for name, attributes in listed.items()]


def parse_jobs(text: str) -> list[Job]:
    """Read `qstat -t`, which lists an array's parent `12[]` and then each subjob `12[3]`."""
    jobs = []
    parents: dict[str, str] = {}
    for line in map(str.strip, text.split("\n")):
        if not line or _QSTAT_HEADING.fullmatch(line):
            continue
        if not (row := _QSTAT_ROW.fullmatch(line)):
            raise SchedulerError(f"not a job: {excerpt(line)}")
        number, index, letter, queue = row.groups()
        if index == "[]":
            parents[number] = letter
            continue
        if letter == "Q" and parents.get(number) in ("H", "W"):
            letter = parents[number]  # no subjob can start while its array is held back
        state = _JOB_STATES.get(letter, JobState.OTHER)
        # This table says neither what a queued job asks for nor why it waits.
        awaited = None if state is JobState.QUEUED else 0
        why = HELD if state is JobState.HELD else None
        jobs.append(Job(state, awaited, (queue,), why, number))
    return jobs


def parse_reasons(text: str) -> dict[str, str]:
    """Read `qstat -s`, which has each job's comment under it, to a reason for each job number."""
    reasons = {}
    for number, comment in _COMMENTED_ROW.findall(text.lower()):
        if code := next((c for words, c in _COMMENTS.items() if re.search(words, comment)), None):
            reasons[number] = code
    return reasons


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


def _from_json(text: str) -> dict[str, Attributes]:
    try:
        # Not strict, because a comment may hold raw control characters.
        nodes = json.loads(text, strict=False)["nodes"]
        return {name: _flatten(node) for name, node in nodes.items()}
    except (ValueError, KeyError, AttributeError) as error:
        raise SchedulerError(f"not a JSON list of nodes: {excerpt(text)}") from error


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
    if unknown := states - _IN_SERVICE - _OUT_OF_SERVICE:
        raise SchedulerError(f"node {name} has the unknown state {excerpt(min(unknown))}")
    if "sleep" in states or attributes.get("power_state", "Running") != "Running":
        states.discard("down")  # silent because it was switched off to save energy
    node = (_torque_node if "np" in attributes else _vnode)(name, attributes, states)
    if queue := attributes.get("queue"):
        node = replace(node, queues=(queue,))
    if not node.out_of_service:
        return node
    return replace(
        node,
        faults=frozenset(states & _OUT_OF_SERVICE),
        reason=attributes.get("comment") or attributes.get("note", ""),
        since=moment(attributes.get("last_state_change_time", ""), "%a %b %d %H:%M:%S %Y"),
    )


def _torque_node(name: str, attributes: Attributes, states: set[str]) -> Node:
    cpus, gpus = _amount(name, attributes, "np"), _amount(name, attributes, "gpus")
    used = _torque_slots(name, attributes.get("jobs", ""))
    gpu_states = re.findall(r"gpu_state=(\w+)", attributes.get("gpu_status", ""))
    gpus_used: int | None = 0
    if used and gpus:
        known = len(gpu_states) == gpus
        gpus_used = sum(state in ("Exclusive", "Shared") for state in gpu_states) if known else None
    return Node(
        host=name,
        cpus=cpus,
        cpus_used=used,
        cpus_reserved=cpus if states & _RESERVED else 0,
        has_job=used > 0,
        out_of_service=bool(states & _OUT_OF_SERVICE),
        gpus=gpus,
        gpus_used=gpus_used,
    )


def _torque_slots(name: str, jobs: str) -> int:
    """Count the slots in `0/7.srv, 1/7.srv`, or in a later release's `0-3,6/7.srv,4/8.srv`."""
    slots: set[int] = set()
    for entry in filter(str.strip, jobs.split(",")):
        if not (span := re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?(?:/.+)?", entry.strip())):
            raise SchedulerError(f"node {name} lists {excerpt(entry)} as a job slot")
        slots.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return len(slots)


def _vnode(name: str, attributes: Attributes, states: set[str]) -> Node:
    cpus = _amount(name, attributes, "resources_available.ncpus")
    assigned = _amount(name, attributes, "resources_assigned.ncpus")
    gpus_assigned = _amount(name, attributes, "resources_assigned.ngpus")
    jobs = attributes.get("jobs", "")
    slots = jobs.count("/")  # the text form has one `job/slot` for each core; JSON has none
    used = assigned if "resources_assigned.ncpus" in attributes else slots
    gpus_used: int | None = gpus_assigned
    if "resv" in attributes or states & _RESERVED:
        # What is assigned includes started reservations, whether or not jobs run in them.
        if jobs and used and not slots:
            raise SchedulerError(f"node {name} does not say how much of a reservation is in use")
        used = min(used, slots)
        if not jobs:
            gpus_used = 0
        elif gpus_assigned and (used < assigned or states & _RESERVED):
            gpus_used = None
    return Node(
        host=attributes.get("resources_available.host") or attributes.get("Mom") or name,
        cpus=cpus,
        cpus_used=used,
        cpus_reserved=cpus if states & _RESERVED else max(assigned - used, 0),
        has_job=bool(jobs or used),
        out_of_service=bool(states & _OUT_OF_SERVICE),
        gpus=_amount(name, attributes, "resources_available.ngpus"),
        gpus_used=gpus_used,
    )


def _amount(name: str, attributes: Attributes, key: str) -> int:
    """PBS leaves out what a node has none of. `@other` is shared, and counted on that vnode."""
    value = attributes.get(key, "0")
    return 0 if value.startswith("@") else whole_number(value, f"{key} of node {name}")
