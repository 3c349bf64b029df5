"""The text of `scontrol show nodes` and `squeue` to nodes and jobs."""

import re
from datetime import datetime

from clusteruse.collect.records import (
    Job,
    JobState,
    Node,
    SchedulerError,
    excerpt,
    moment,
    whole_number,
)
from logparse.causes.meanings import OTHER, UNKNOWN

# State, priority, cores, reason, partitions. The last two may hold a "|".
SQUEUE_FORMAT = "%T|%Q|%C|%r\t%P"

# Slurm escapes nothing. OS= runs up to the memory fields; the others end the line.
_FREE_TEXT = re.compile(r" OS=.*?(?= RealMemory=\d+ AllocMem=)| (?:Reason|Comment|Extra)=.*")
_MAY_SPAN_LINES = re.compile(r" (?:Reason|Comment|Extra)=")
# Who set a reason, and when, follows its first line.
_REASON = re.compile(r" Reason=(?:(.*?) \[[^\s@]*@([\d:T-]+)\]|(.*?)(?= Comment=| Extra=|$))")
_NODE_FIELDS = {"NodeName", "CPUAlloc", "CPUTot", "State", "CfgTRES"}

_IN_SERVICE = {"IDLE", "MIXED", "ALLOCATED", "COMPLETING", "RESERVED", "PLANNED", "REBOOT"}
_OUT_OF_SERVICE = {
    *("DOWN", "ERROR", "UNKNOWN", "INVAL", "INVALID_REG", "NOT_RESPONDING", "REBOOT_ISSUED"),
    *("DRAIN", "DRAINING", "DRAINED", "FAIL", "FAILING", "MAINT", "MAINTENANCE"),
}
_POWER_SAVING = {"POWER", "POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"}
# Older releases write some flags as a mark after the state.
_MARKS = {
    "*": "NOT_RESPONDING",
    "$": "MAINTENANCE",
    "^": "REBOOT_ISSUED",
    "~": "POWERED_DOWN",
    "%": "POWERING_DOWN",
    "#": "POWERING_UP",
}

_JOB_STATES = {
    # These all keep their cores.
    **dict.fromkeys(("RUNNING", "CONFIGURING", "RESIZING", "SIGNALING"), JobState.RUNNING),
    "STOPPED": JobState.RUNNING,
    **dict.fromkeys(("PENDING", "REQUEUED", "REQUEUE_FED"), JobState.QUEUED),
    **dict.fromkeys(("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"), JobState.HELD),
    "COMPLETING": JobState.EXITING,
}
_WAITS_FOR_CORES = {
    "Resources",
    "Priority",
    # What Slurm prints for "Resources" when some of the nodes that would do are unavailable.
    "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
}
# Most reasons are one word. These are sentences, which may go on to name nodes, times or paths.
_SENTENCES = {
    r"Nodes required for job are DOWN": "Resources",
    r"ReqNodeNotAvail, Reserved for maintenance": "ReservedForMaintenance",
    r"ReqNodeNotAvail": "ReqNodeNotAvail",
    r".*(launch|env retrieval).fail": "JobLaunchFailure",
    r"job.requeued.in.held": "JobHeldUser",
    r"burst.?buffer": "BurstBufferOperation",
    r"Reservation .* deleted": "ReservationDeleted",
    r"Job's account not permitted": "AccountNotAllowed",
    r"Job's QOS not permitted": "QOSNotAllowed",
}


def parse_nodes(text: str) -> list[Node]:
    """Read `scontrol --oneliner show nodes`, with or without `--details`."""
    nodes: dict[str, Node] = {}
    in_free_text = False
    for line in filter(str.strip, text.split("\n")):
        fields = _fields(line)
        if not (line.startswith("NodeName=") and fields.keys() >= _NODE_FIELDS):
            if in_free_text:
                continue  # a comment keeps its line breaks, even with --oneliner
            raise SchedulerError(f"not a node: {excerpt(line)}")
        in_free_text = bool(_MAY_SPAN_LINES.search(line))
        node = _node(fields, line)
        if node and nodes.setdefault(node.host, node) != node:
            raise SchedulerError(f"node {node.host} is listed twice, with different values")
    return list(nodes.values())


def parse_jobs(text: str) -> list[Job]:
    """Read `squeue --noheader --array` in SQUEUE_FORMAT."""
    return [_job(line) for line in filter(str.strip, text.split("\n"))]


def _fields(line: str) -> dict[str, str]:
    pairs = re.findall(r"(?<!\S)(\w+)=(\S*)", _FREE_TEXT.sub("", line))
    return dict(reversed(pairs))  # the first of a name wins


def _node(fields: dict[str, str], line: str) -> Node | None:
    name, state = fields["NodeName"], fields["State"]
    base, *others = re.sub(r"[^\w+]", "", state).split("+")
    if base == "FUTURE":
        return None
    if base not in _IN_SERVICE | _OUT_OF_SERVICE | _POWER_SAVING:
        raise SchedulerError(f"node {name} has the unknown state {excerpt(state)}")
    flags = {base, *others, *(flag for mark, flag in _MARKS.items() if mark in state)}
    if flags & _POWER_SAVING:
        flags.discard("NOT_RESPONDING")  # silent because Slurm switched it off
    # CPUEfctv leaves out the cores set aside for the system, which no job can have.
    cpus = whole_number(fields.get("CPUEfctv", fields["CPUTot"]), f"the cores of node {name}")
    used = whole_number(fields["CPUAlloc"], f"CPUAlloc of node {name}")
    gpus, gpus_used = _gpus(fields, has_job=used > 0)
    faults = frozenset(flag.lower() for flag in flags & _OUT_OF_SERVICE)
    reason, since = _reason(line) if faults else ("", None)
    return Node(
        host=name,
        cpus=cpus,
        cpus_used=used,
        cpus_reserved=cpus if "RESERVED" in flags else 0,
        has_job=used > 0,
        out_of_service=bool(faults),
        gpus=gpus,
        gpus_used=gpus_used,
        queues=_names(fields.get("Partitions", "")),
        faults=faults,
        reason=reason,
        since=since,
    )


def _reason(line: str) -> tuple[str, datetime | None]:
    """Only the first free text after OS= can be the reason: a comment may quote one."""
    texts = (text for text in _FREE_TEXT.findall(line) if not text.startswith(" OS="))
    if not (found := _REASON.match(next(texts, ""))):
        return "", None
    return found[1] or found[3] or "", moment(found[2] or "", "%Y-%m-%dT%H:%M:%S")


def _names(partitions: str) -> tuple[str, ...]:
    return tuple(sorted(set(partitions.split(",")) - {"", "(null)"}))


def _gpus(fields: dict[str, str], has_job: bool) -> tuple[int, int | None]:
    """GPUs present and in use. TRES holds them only where the site accounts for them."""
    present, tracked = _gres_gpus(fields.get("Gres", "")), _tres_gpus(fields["CfgTRES"])
    if present and "GresUsed" in fields:
        return present, _gres_gpus(fields["GresUsed"])
    if tracked and "AllocTRES" in fields:
        return tracked, _tres_gpus(fields["AllocTRES"])
    total = present or tracked
    return total, None if total and has_job else 0


def _gres_gpus(gres: str) -> int:
    """Sum a list such as `gpu:a100:2(IDX:0,3),gpu:t4:1,shard:8`."""
    entries = [entry.split(":") for entry in re.sub(r"\([^)]*\)", "", gres).split(",")]
    counts = [entry[-1] for entry in entries if entry[0] == "gpu"]
    return sum(int(count) if count.isdecimal() else 1 for count in counts)  # no count means one


def _tres_gpus(tres: str) -> int:
    """In `gres/gpu=2,gres/gpu:a100=2` the untyped entry already holds the typed ones."""
    found = re.findall(r"(?:^|,)gres/gpu(:[^=,]+)?=([^,]*)", tres)
    counts = {kind: whole_number(count, "gres/gpu") for kind, count in found}
    return counts.get("", sum(counts.values()))


def _job(line: str) -> Job:
    found = re.fullmatch(r"([A-Z_]+)\|(\d+)\|(\d+)\|(.*?)(?:\t([^\t]*))?", line.strip())
    if not found:
        raise SchedulerError(f"not a job: {excerpt(line)}")
    name, priority, cpus, reason, partitions = found.groups("")
    state = _JOB_STATES.get(name, JobState.OTHER)
    # A hold has many wordings, and always sets the priority to 0.
    if state is JobState.QUEUED and priority == "0":
        state = JobState.HELD
    waits = state is JobState.QUEUED and reason in _WAITS_FOR_CORES
    awaited = whole_number(cpus, "the cores of a job") if waits else 0
    return Job(state, awaited, _names(partitions), _code(reason))


def _code(reason: str) -> str:
    if re.fullmatch(r"[A-Z][A-Za-z]{1,59}", reason):
        return reason
    known = (code for start, code in _SENTENCES.items() if re.match(start, reason, re.IGNORECASE))
    return next(known, OTHER if reason else UNKNOWN)
