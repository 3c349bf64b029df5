"""Parse the output of `scontrol show nodes` and `squeue` into nodes and jobs."""

import math
import re
from datetime import datetime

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
from logparse.causes.meanings import OTHER, UNKNOWN

# A reason or a partition may hold a "|". Exclusive is new in Slurm 26.05; earlier releases
# complain on stderr and leave it empty.
SQUEUE_FORMAT = (
    "State:0|,PriorityLong:0|,NumCPUs:0|,Reason:0\t,Partition:0\t,"
    "NumNodes:0|,OverSubscribe:0|,Exclusive:0|,NodeList:0|,"
    "tres-alloc:0|,tres-per-job:0|,tres-per-node:0|,tres-per-socket:0|,tres-per-task:0"
)
_JOB_ROW = re.compile(
    r"([^\s|]+)\|(\d+)\|(\d{1,19})\|(.*?)"
    r"(?:\t([^\t]*)(?:\t(\d{1,9})[^|]*\|(\w*)\|(\w*)\|([^|]*)\|([^\t]*))?)?"
)

# Slurm escapes nothing. OS= runs up to the memory fields; the others end the line.
_FREE_TEXT = re.compile(r" OS=.*?(?= RealMemory=\d+ AllocMem=)| (?:Reason|Comment|Extra)=.*")
_MAY_SPAN_LINES = re.compile(r" (?:Reason|Comment|Extra)=")
# Who set a reason, and when, follows its first line. A login may hold an "@" or a space.
_REASON = re.compile(
    r" Reason=(?:(.*?) \[[^\[\]]*@([\d:T-]+)\](?=  | \w+=| ?$)"
    r"|(.*?)(?= (?:Comment|Extra|InstanceId|InstanceType|ReservationName)=|$))"
)
_NODE_FIELDS = {"NodeName", "CPUAlloc", "CPUTot", "State", "CfgTRES"}

# Base states and flags alike, with the names that older releases print.
_IN_SERVICE = {
    *("IDLE", "MIXED", "ALLOCATED", "COMPLETING", "PLANNED", "RESUME", "UNDRAIN", "PERFCTRS"),
    *("CLOUD", "EXTERNAL", "DYNAMIC", "DYNAMIC_FUTURE", "DYNAMIC_NORM", "POWER_DOWN", "POWER_UP"),
    *("REBOOT", "REBOOT_REQUESTED", "CANCEL_REBOOT"),
}
_RESERVED = {"RESERVED", "BLOCKED"}  # the latter is kept empty for a job's exclusive topology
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
    "!": "POWER_DOWN",
    "@": "REBOOT_REQUESTED",
    "-": "PLANNED",
}

_JOB_STATES = {
    # These all keep their cores.
    **dict.fromkeys(("RUNNING", "CONFIGURING", "RESIZING", "SIGNALING"), JobState.RUNNING),
    **dict.fromkeys(("STOPPED", "POWER_UP_NODE"), JobState.RUNNING),
    **dict.fromkeys(("PENDING", "REQUEUED", "REQUEUE_FED", "EXPEDITING"), JobState.QUEUED),
    **dict.fromkeys(("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"), JobState.HELD),
    **dict.fromkeys(("COMPLETING", "STAGE_OUT"), JobState.EXITING),
    **dict.fromkeys(("SUSPENDED", "REVOKED", "COMPLETED", "CANCELLED", "FAILED"), JobState.OTHER),
    **dict.fromkeys(("TIMEOUT", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL"), JobState.OTHER),
    **dict.fromkeys(("DEADLINE", "OUT_OF_MEMORY"), JobState.OTHER),
    **dict.fromkeys(("LAUNCH_FAILED", "RECONFIG_FAIL"), JobState.OTHER),
}
_WAITS_FOR_CORES = {
    "Resources",
    "Priority",
    # What Slurm prints for "Resources" when some of the nodes that would do are unavailable.
    "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
}
# Most reasons are one word. These are sentences, which may go on to name nodes, times or paths.
_REASON_SENTENCES = {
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
    # A node in no partition is a login node or a spare. If none is in one, they are only hidden.
    if any(node.queues for node in nodes.values()):
        return [node for node in nodes.values() if node.queues or node.has_job]
    return list(nodes.values())


def parse_jobs(text: str) -> list[Job]:
    """Read `squeue --noheader --array` in SQUEUE_FORMAT."""
    return [_job(line) for line in filter(str.strip, text.split("\n"))]


def _fields(line: str) -> dict[str, str]:
    pairs = re.findall(r"(?<!\S)(\w+)=(\S*)", _FREE_TEXT.sub("", line))
    return dict(reversed(pairs))  # the first of a name wins


def _node(fields: dict[str, str], line: str) -> Node | None:
    state = re.sub(r"[*$^~%#!@-]", lambda mark: f"+{_MARKS[mark[0]]}+", fields["State"])
    flags = set(filter(None, state.split("+"))) or {""}
    if "FUTURE" in flags:
        return None
    if flags & _POWER_SAVING:
        flags.discard("NOT_RESPONDING")  # silent because Slurm switched it off
    unrecognized = flags - _IN_SERVICE - _RESERVED - _OUT_OF_SERVICE - _POWER_SAVING
    unknown = [f"state {excerpt(flag)}" for flag in sorted(unrecognized)]
    # CPUEfctv leaves out the cores set aside for the system, which no job can have.
    cpus = count_or_warn(fields.get("CPUEfctv", fields["CPUTot"]), "number of cores", unknown)
    used = count_or_warn(fields["CPUAlloc"], "CPUAlloc", unknown)
    has_job = bool(flags & {"MIXED", "ALLOCATED"} if used is None else used)
    gpus, gpus_used, gpus_shared = _gpus(fields, has_job, unknown)
    faults = frozenset(flag.lower() for flag in flags & _OUT_OF_SERVICE)
    reason, since = _reason(line) if faults else ("", None)
    return Node(
        host=fields["NodeName"],
        cpus=cpus,
        cpus_used=used,
        cpus_reserved=cpus if flags & _RESERVED else 0,
        has_job=has_job,
        out_of_service=bool(faults) or (None if unrecognized else False),
        gpus=gpus,
        gpus_used=gpus_used,
        gpus_shared=gpus_shared,
        queues=_partitions(fields.get("Partitions", "")),
        faults=faults,
        reason=reason,
        since=since,
        unknown=tuple(unknown),
    )


def _reason(line: str) -> tuple[str, datetime | None]:
    """Read a node's reason and time. Only the first free text counts: a comment may quote one."""
    texts = (text for text in _FREE_TEXT.findall(line) if not text.startswith(" OS="))
    if not (match := _REASON.match(next(texts, ""))):
        return "", None
    return match[1] or match[3] or "", parse_time(match[2] or "", "%Y-%m-%dT%H:%M:%S")


def _partitions(partitions: str) -> tuple[str, ...]:
    return tuple(sorted(set(partitions.split(",")) - {"", "(null)"}))


def _gpus(
    fields: dict[str, str], has_job: bool, unknown: list[str]
) -> tuple[int | None, int | None, int]:
    """Count a node's GPUs: present, in use, and shared. TRES has only what the site tracks."""
    gres, tres = fields.get("Gres", ""), fields["CfgTRES"]
    source = "GresUsed" if "GresUsed" in fields and _gres(gres, "gpu") != 0 else "AllocTRES"
    listed = fields.get(source, "")

    def present(name: str) -> int | None:
        return _tres(tres, name) if (count := _gres(gres, name)) == 0 else count

    def in_use(name: str) -> int | None:
        if source == "GresUsed":
            return _gres(listed, name)
        if source in fields and _tres(tres, name):
            return _tres(listed, name)
        return None if has_job and present(name) != 0 else 0

    if (total := present("gpu")) is None:
        unknown.append(f"number of GPUs in {excerpt(gres if _gres(gres, 'gpu') is None else tres)}")
    used, shared = in_use("gpu"), 0
    if has_job and re.search(r"(?:^|,)gpu:([^,]*:)?no_consume", gres):
        used = None  # Slurm keeps no count of these
    for name in ("shard", "mps"):
        if not total or used is None or (capacity := present(name)) == 0:
            continue
        devices = _devices_listed(listed, name)
        # Beside a list of devices, an older GresUsed counts those and not the shares.
        shares = in_use(name) if devices is None else _tres(fields.get("AllocTRES", ""), name)
        # Slurm spreads the shares evenly over the GPUs.
        fewest = math.ceil(shares * total / (capacity or shares * total)) if shares else 0
        if devices is None and shares is not None:
            # MPS serves one GPU of a node at a time.
            most = fewest if name == "mps" else min(shares, total - used)
            devices = most if fewest >= most else None
        elif devices is not None and not re.search(r"\d/\d", listed):
            devices = max(devices, fewest)  # that list forgets a device when any of its jobs ends
        used = None if devices is None else min(used + devices, total)
        shared += devices or 0
    if used is None and listed:
        unknown.append(f"number of GPUs in use in {source}")
    return total, used, shared


def _gres_entries(gres: str, name: str) -> list[tuple[str, str]]:
    """Find one resource in `gpu:a100:2(IDX:0,3),shard:8`: each entry's last part and detail."""
    entries = re.findall(r"((?:[^,(]|\(null\))+)(?:\(([^)]*)\))?", gres)
    return [(e.rpartition(":")[2], detail) for e, detail in entries if e.split(":")[0] == name]


def _gres(gres: str, name: str) -> int | None:
    """Count a generic resource. An entry that ends in its name or type counts as one."""
    ends = (end for end, _ in _gres_entries(gres, name))
    return sum_if_known(1 if end[:1].isalpha() else _amount(end) for end in ends)


def _devices_listed(gres_used: str, name: str) -> int | None:
    """Count GPUs with shares in use: `shard:5(4/4,1/4,0/4)`, before 23.11 `shard:2(IDX:0-1)`."""
    devices = 0
    entries = _gres_entries(gres_used, name)
    for count, detail in entries:
        if re.fullmatch(r"((\d+|-)/\d+,?)+", detail):
            devices += len(re.findall(r"(?:^|,)[1-9]", detail))
        elif re.fullmatch(r"IDX:[\d,-]+", detail):
            spans = re.findall(r"(\d{1,5})(?:-(\d{1,5}))?", detail)
            devices += sum(int(last or first) - int(first) + 1 for first, last in spans)
        elif count != "0":
            return None
    return devices if entries else None


def _tres(tres: str, name: str) -> int | None:
    """Count a resource in `gres/gpu=2,gres/gpu:a100=2`, where the untyped entry is the total."""
    matches = re.findall(rf"(?:^|,)gres/{name}(:[^=,]+)?=([^,]*)", tres)
    counts = {kind: _amount(count) for kind, count in matches}
    return counts.get("", sum_if_known(counts.values()))


def _amount(text: str) -> int | None:
    """Read a count. Slurm writes 2048 shares as 2K."""
    count = parse_count(text.removesuffix("K"))
    return count and count * (1024 if text.endswith("K") else 1)


def _job(line: str) -> Job:
    if not (match := _JOB_ROW.fullmatch(line.strip())):
        raise SchedulerError(f"not a job: {excerpt(line)}")
    name, priority, cpus, reason, partitions, *placement = match.groups("")
    nodes, sharing, exclusive, node_list, tres = placement
    queues, state = _partitions(partitions), _JOB_STATES.get(name, JobState.UNKNOWN)
    if state is JobState.UNKNOWN:
        unknown = (f"state {excerpt(name)}",)
        return Job(state, 0, queues, cpus_held=None, gpus_held=None, unknown=unknown)
    # A hold has many wordings, and always sets the priority to 0.
    if state is JobState.QUEUED and priority == "0":
        state = JobState.HELD
    # Since 26.05, OverSubscribe is NO for an ordinary job too.
    whole = exclusive in ("NODE", "TOPO") if exclusive else sharing == "NO"
    if state is JobState.QUEUED and reason in _WAITS_FOR_CORES:
        return Job(
            state, int(cpus), queues, _reason_code(reason), whole_nodes=int(nodes) if whole else 0
        )
    running = state is JobState.RUNNING
    # A suspended job gives up its cores and keeps its GPUs.
    if not (running or name == "SUSPENDED"):
        return Job(state, 0, queues, _reason_code(reason))
    held = int(cpus) if running else 0
    if re.search(r"\b(shard|mps)\b", tres):
        return Job(state, 0, queues, cpus_held=held, gpus_held=None, shares_gpu_on=node_list)
    gpus = _job_gpus(tres, int(nodes), whole) if tres else None
    return Job(state, 0, queues, cpus_held=held, gpus_held=gpus)


def _job_gpus(tres: str, nodes: int, whole_nodes: bool) -> int | None:
    """Count a job's GPUs as allocated or, where the site does not track them, as requested."""
    allocated, _, asked = tres.partition("|")
    if (count := _tres(allocated, "gpu")) != 0:
        return count
    # Releases write gpu:2, gres:gpu:2, gres/gpu:2 or gres/gpu=2.
    requests = re.sub(r"gres[:/]", "", asked).replace("=", ":").split("|")
    per_job, per_node, *others = (_gres(request, "gpu") for request in [*requests, ""])
    if whole_nodes or per_job is None or per_node is None:
        return None
    return per_job or per_node * nodes or (0 if set(others) <= {0} else None)


def _reason_code(reason: str) -> str:
    if re.fullmatch(r"[A-Z][A-Za-z]{1,59}", reason):
        return reason
    known = (
        code for start, code in _REASON_SENTENCES.items() if re.match(start, reason, re.IGNORECASE)
    )
    return next(known, OTHER if reason else UNKNOWN)
