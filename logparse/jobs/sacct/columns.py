"""sacct's columns, in lower case, and what each may hold."""

import re
from functools import cache

from logparse.snapshots import stamps

# 123, 123_4, 123_[5-9], 123+0, and a step of any. sacct cuts a long list of tasks short.
ID = r"[0-9]+(?:_[0-9]+|_\[[-0-9,:%]*(?:\.\.\.)?[-0-9,:%]*\]?|\+[0-9]+)?"
STEP = r"\.[0-9A-Za-z_+]+"
NO_VALUE = ("Unknown", "None", "N/A", "INVALID", "UNLIMITED", "Partition_Limit", "Partition_limit")

TIMES = ("submit", "eligible", "start", "end")
# Text that users choose, which sacct prints as it is, delimiters and line breaks too.
_FREE = "(?s:.*)"
_LIST = r".*"
_TRES = r"(?!.*?(?<![^,])([^,=]+)=.*,\1=)(?:[\w/:.-]+=[^,=\n]*(?:,[\w/:.-]+=[^,=\n]*)*)?"
_NONE = "|".join(NO_VALUE)
_KINDS = {
    f"{ID}(?:{STEP})?": "jobid jobidraw",
    f"(?:{stamps.PATTERN}|{stamps.DATE_PATTERN}|0|{_NONE})?": " ".join(TIMES),
    rf"(?:(?:[0-9]+-)?[0-9]+:[0-9:.,]+|{_NONE})?": """avecpu cputime elapsed mincpu planned
        plannedcpu reserved resvcpu suspended systemcpu timelimit totalcpu usercpu""",
    rf"(?:[0-9][0-9.,]*[KMGTP]?[cn?]?|{_NONE})?": """alloccpus allocnodes associd avediskread
        avediskwrite avepages averss avevmsize consumedenergy consumedenergyraw cputimeraw dbindex
        elapsedraw gid maxdiskread maxdiskreadtask maxdiskwrite maxdiskwritetask maxpages
        maxpagestask maxrss maxrsstask maxvmsize maxvmsizetask mincputask ncpus nnodes ntasks
        plannedcpuraw priority qosraw reqcpus reqmem reqnodes reservationid restarts resvcpuraw
        timelimitraw uid wckeyid""",
    _TRES: """alloctres reqtres tresusageinave tresusageinmax tresusageinmaxnode
        tresusageinmaxtask tresusageinmin tresusageinminnode tresusageinmintask tresusageintot
        tresusageoutave tresusageoutmax tresusageoutmaxnode tresusageoutmaxtask tresusageoutmin
        tresusageoutminnode tresusageoutmintask tresusageouttot""",
    r"(?:[A-Za-z_]+\+?(?: by(?: -?[0-9]+)?\+?)?)?": "state",
    r"(?:[0-9]+:[0-9:]+)?": "exitcode derivedexitcode",
    _LIST: "allocgres flags nodelist partition reqgres",
    r"[^\n]*": """account avecpufreq blockid cluster failednode group layout maxdiskreadnode
        maxdiskwritenode maxpagesnode maxrssnode maxvmsizenode mcslabel mincpunode qos qosreq reason
        reqcpufreq reqcpufreqgov reqcpufreqmax reqcpufreqmin reservation segmentsize sluid user""",
    f"(?:/{_FREE})?": "workdir",
    _FREE: """admincomment comment constraints container extra jobname licenses stderr stdin stdout
        submitline systemcomment wckey""",
}
# A column with no name is what follows the last delimiter of `sacct -p`.
_PATTERNS = {"": ""} | {name: kind for kind, names in _KINDS.items() for name in names.split()}
KNOWN = frozenset(_PATTERNS) - {""}

# Where several columns give a value, only the first that a file has is read.
_SOURCES = """jobid,jobidraw jobname cluster user,uid group,gid account partition state submit
    eligible start end elapsedraw,elapsed timelimitraw,timelimit alloccpus,ncpus reqcpus
    allocnodes,nnodes nodelist alloctres reqtres allocgres reqmem ntasks maxrss tresusageintot"""

XDMOD = (
    "JobID|JobIDRaw|Cluster|Partition|QOS|Account|Group|GID|User|UID|Submit|Eligible|Start|End|"
    "Elapsed|ExitCode|State|NNodes|NCPUS|ReqCPUS|ReqMem|ReqTRES|AllocTRES|Timelimit|NodeList|JobName"
)


def plain_name(written: str) -> str:
    """`--format` allows a width after a name, as in JobName%30."""
    return written.strip("\ufeff\"' \t").partition("%")[0].replace(" ", "").lower()


@cache
def pattern(name: str) -> re.Pattern[str]:
    return re.compile(_PATTERNS.get(name, _FREE))


def is_free(name: str) -> bool:
    """A column that we do not know may hold anything."""
    return _FREE in _PATTERNS.get(name, _FREE)


def is_list(name: str) -> bool:
    return _PATTERNS.get(name) in (_LIST, _TRES)


def used(names: tuple[str, ...]) -> list[str]:
    """Those that a job's record is made from, in the file's order."""
    choices = [choice.split(",") for choice in _SOURCES.split()]
    if not {"elapsed", "elapsedraw"} & set(names):
        choices += [["cputimeraw", "cputime"], ["suspended"]]
    elif not {"alloccpus", "ncpus", "alloctres"} & set(names):
        choices += [["cputimeraw", "cputime"]]
    choices += [["totalcpu"]] if "totalcpu" in names else [["usercpu"], ["systemcpu"]]
    firsts = (next((name for name in choice if name in names), None) for choice in choices)
    return sorted(filter(None, firsts), key=names.index)


def lacking(names: tuple[str, ...]) -> str | None:
    """The columns without which runs cannot be told apart or placed in time."""
    if not {"jobid", "jobidraw"} & set(names):
        return "JobID"
    missing = [name for name in ("Start", "End") if name.lower() not in names]
    if len(missing) == 1 and {"elapsed", "elapsedraw"} & set(names):
        return None
    return " and ".join(missing) or None
