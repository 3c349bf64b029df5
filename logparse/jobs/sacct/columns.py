"""sacct's columns in lower case, what each may hold, and the layout that a header gives."""

import re
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

from logparse.jobs.records import OWN
from logparse.times import DATE_PATTERN, TIME_PATTERN

# 123, 123_4, 123_[5-9], 123+0, and a step of any. sacct cuts a long list of tasks short.
ID = r"[0-9]+(?:_[0-9]+|_\[[-0-9,:%]*(?:\.\.\.)?[-0-9,:%]*\]?|\+[0-9]+)?"
STEP = r"\.[0-9A-Za-z_+]+"
NO_VALUE: tuple[str, ...] = ("Unknown", "None", "N/A", "INVALID", "UNLIMITED", "Partition_Limit")
NO_VALUE += ("Partition_limit", "unknown", "NaT", "NaN", "nan", "NA", "NULL", "null")
NO_TIME = (*NO_VALUE, "0")
CUT_SHORT = ", which sacct cut short; use sacct -P"
COMMAND = (
    "SLURM_TIME_FORMAT=%s sacct -a -D -P --noconvert -S 2024-01-01 -E now "
    "-o JobID,User,Account,Partition,QOS,State,ExitCode,Reservation,WCKey,Submit,Start,End,Elapsed,"
    "AllocTRES,NodeList,JobName"
)

TIMES = ("submit", "eligible", "start", "end")
# Text that users choose, which sacct prints as it is, delimiters and line breaks too.
_FREE = "(?s:.*)"
_LIST = r".*"
_TRES = r"(?!.*?(?<![^,])([^,=]+)=.*,\1=)(?:[\w/:.-]+=[^,=\n]*(?:,[\w/:.-]+=[^,=\n]*)*)?"
_NONE = "|".join(NO_VALUE)
_KINDS = {
    f"{ID}(?:{STEP})?": "jobid jobidraw",
    r"[^\n]+": "id",  # in a job table, which may be any scheduler's
    f"(?:{TIME_PATTERN}|{DATE_PATTERN}|0|{_NONE})?": " ".join(TIMES),
    rf"(?:(?:[0-9]+(?:-| days? ))?[0-9]+:[0-9:.,]+|{_NONE})?": """avecpu cputime elapsed mincpu
        planned plannedcpu reserved resvcpu suspended systemcpu timelimit totalcpu usercpu""",
    rf"(?:[0-9][0-9.,]*[KMGTP]?[cn?]?|{_NONE})?": """alloccpus allocnodes associd avediskread
        avediskwrite avepages averss avevmsize consumedenergy consumedenergyraw cputimeraw dbindex
        elapsedraw gid maxdiskread maxdiskreadtask maxdiskwrite maxdiskwritetask maxpages
        maxpagestask maxrss maxrsstask maxvmsize maxvmsizetask mincputask ncpus nnodes ntasks
        plannedcpuraw priority qosraw reqcpus reqmem reqnodes reservationid restarts resvcpuraw
        timelimitraw uid wckeyid gpus timelimitseconds""",
    _TRES: """alloctres reqtres tresusageinave tresusageinmax tresusageinmaxnode
        tresusageinmaxtask tresusageinmin tresusageinminnode tresusageinmintask tresusageintot
        tresusageoutave tresusageoutmax tresusageoutmaxnode tresusageoutmaxtask tresusageoutmin
        tresusageoutminnode tresusageoutmintask tresusageouttot""",
    r"(?:[A-Za-z_]+\+?(?: by(?: -?[0-9]+)?\+?)?)?": "state",
    r"(?:[0-9]+:[0-9:]+)?": "exitcode derivedexitcode",
    _LIST: "allocgres flags nodelist partition reqgres",
    r"[^\n]*": """account avecpufreq blockid cluster failednode group layout maxdiskreadnode
        maxdiskwritenode maxpagesnode maxrssnode maxvmsizenode mcslabel mincpunode qos qosreq reason
        reqcpufreq reqcpufreqgov reqcpufreqmax reqcpufreqmin reservation segmentsize sluid user
        wckey arrayjobid arraytaskid""",
    f"(?:/{_FREE})?": "workdir",
    _FREE: """admincomment comment constraints container extra jobname licenses stderr stdin stdout
        submitline systemcomment""",
}
# A column with no name is what follows the last delimiter of `sacct -p`.
_PATTERNS = {"": ""} | {name: kind for kind, names in _KINDS.items() for name in names.split()}
_OF_TABLES = {"id", "gpus", "timelimitseconds", "arrayjobid", "arraytaskid"}
KNOWN = frozenset(_PATTERNS) - {"", *_OF_TABLES}
IDS = ("jobid", "jobidraw", "id")

# Where several columns give a value, only the first that a file has is read.
_SOURCES = """jobid,jobidraw,id arrayjobid arraytaskid gpus jobname cluster user,uid group,gid
    account partition state submit eligible start end elapsedraw,elapsed
    timelimitraw,timelimitseconds,timelimit alloccpus,ncpus reqcpus allocnodes,nnodes nodelist
    alloctres reqtres allocgres reqmem ntasks maxrss tresusageintot suspended"""

# Fields that a run can do without, and the columns that hold them, best first. Plain "energy" could
# be in any unit.
EXTRAS = {
    "qos": "qos qosname jobqos qualityofservice",
    "exit_code": "exitcode exitstatus returncode",
    "hosts": "hosts hostlist hostnames nodenames exechost exechosts",
    "billing": "billing",
    "energy_joules": "consumedenergyraw energyjoules energyj joules consumedenergy",
    "reservation": "reservation reservationname resvname",
    "wckey": "wckey wckeyname",
    "held_cores": "heldcores",
}
# The fields that make a row a run. A site's column for one takes the place of all these columns.
_PLACING = {name: (name,) for name in (*TIMES, "state")} | {
    "id": ("id", "jobid", "jobidraw"),
    "elapsed": ("elapsed", "elapsedraw"),
    "cores": ("alloccpus", "ncpus"),
}

_CORES = ("alloccpus", "ncpus", "alloctres", "cputime", "cputimeraw")

XDMOD = (
    "JobID|JobIDRaw|Cluster|Partition|QOS|Account|Group|GID|User|UID|Submit|Eligible|Start|End|"
    "Elapsed|ExitCode|State|NNodes|NCPUS|ReqCPUS|ReqMem|ReqTRES|AllocTRES|Timelimit|NodeList|JobName"
)
# Its earlier releases had no QOS. They had ReqGRES, and before that fewer kinds of resource.
_WITHOUT_QOS = XDMOD.replace("|QOS", "")
XDMOD_LAYOUTS = [
    XDMOD,
    *(
        _WITHOUT_QOS.replace("|ReqTRES|AllocTRES", resources)
        for resources in (
            "|ReqGRES|ReqTRES|AllocTRES",
            "|ReqTRES|AllocTRES",
            "|ReqGRES|ReqTRES",
            "",
        )
    ),
]

# What job tables call each column, best first, without the marks between words.
_OTHER_NAMES = {
    "id": "jobid jobidraw idjob jobnumber jobnum jobno jid job id",
    "jobname": "name",
    "user": "username userid iduser owner login usr",
    "group": "groupname groupid idgroup",
    "account": "accountname project projectname projectid acct",
    "partition": "partitionname queue queuename qname",
    "cluster": "clustername",
    "state": "jobstate status jobstatus",
    "submit": "submittime timesubmit submissiontime submitted submittedat submitdate ctime",
    "eligible": "eligibletime timeeligible",
    "start": "starttime timestart started startedat startdate starttimestamp",
    "end": "endtime timeend ended endedat enddate endtimestamp finishtime finished finishedat",
    "elapsedraw": "runseconds elapsedseconds runtimeseconds durationseconds runtimes durations",
    "elapsed": "elapsedtime runtime duration",
    "timelimitseconds": "wallclockreq",
    "timelimit": "reqwalltime walltimereq",
    "ncpus": """cores cpus ncores numcores numcpus corecount cpucount proccnt procs nprocs numprocs
        processors numprocessors slots alloccores cpusalloc coresalloc numcoresalloc numcpusalloc
        allocatedcores allocatedcpus allocatedprocessors coresallocated cpusallocated
        processorsallocated coresused cpusused usedcores usedcpus processorsused
        processorsreq coresreq cpusreq numcoresreq numcpusreq reqcores""",
    "nnodes": """nodecnt nodecount numnodes nodesalloc numnodesalloc allocatednodes nodesallocated
        nodesused nodes nodesreq numnodesreq""",
    "gpus": """ngpus numgpus gpucount gpusalloc numgpusalloc allocgpus allocatedgpus gpusallocated
        gpusreq numgpusreq reqgpus""",
    "reqtres": "tres tresreq",
    "alloctres": "tresalloc",
}

_FIRST_GAP = re.compile(r"[\ufeff \t]*\"?[A-Za-z][A-Za-z ]*?\"?( *[^\w \"][^\w\"]*)")
_TELLING = {"user", "account", "partition", "state", "submit", "start", "end", "ncpus", "alloccpus"}
_MOST_COLUMNS = 500


def in_sacct_words(names: tuple[str, ...]) -> tuple[str, ...]:
    """Rename a job table's columns to sacct's. Those that mean nothing here keep their names."""
    bare = list(map(_bare, names))
    renamed = [name if name in _PATTERNS else was for name, was in zip(bare, names, strict=True)]
    for name, others in _OTHER_NAMES.items():
        present = [other for other in others.split() if other in bare]
        if present and (name == "id" or name not in renamed):
            renamed = [f"{each}_" if each == name else each for each in renamed]
            renamed[bare.index(present[0])] = name
    if "proccnt" in bare:  # Slurm's completion log, whose limits are minutes
        renamed = [{"timelimit": "timelimitraw"}.get(name, name) for name in renamed]
    return tuple(f"{name}_" if name in IDS[:2] else name for name in renamed)


def _bare(name: str) -> str:
    return re.sub(r"[-_.()\[\]]", "", name)


def plain_name(written: str) -> str:
    """A column's name in lower case, without the width that `--format` allows in JobName%30."""
    return written.strip("\ufeff\"' \t").partition("%")[0].replace(" ", "").lower()


@cache
def pattern(name: str) -> re.Pattern[str]:
    return re.compile(_PATTERNS.get(name, _FREE))


def is_free(name: str) -> bool:
    """Whether a column holds free text, as any that we do not know may."""
    return _FREE in _PATTERNS.get(name, _FREE)


def is_list(name: str) -> bool:
    return _PATTERNS.get(name) in (_LIST, _TRES)


def used_columns(names: tuple[str, ...]) -> list[str]:
    """The columns that a job's record is made from, in the file's order."""
    choices = [choice.split(",") for choice in _SOURCES.split()]
    timed = {"elapsed", "elapsedraw"} & set(names)
    if not timed or not {"alloccpus", "ncpus", "alloctres"} & set(names):
        choices += [["cputimeraw", "cputime"]]
    choices += [["totalcpu"]] if "totalcpu" in names else [["usercpu"], ["systemcpu"]]
    firsts = (next((name for name in choice if name in names), None) for choice in choices)
    return sorted(filter(None, firsts), key=names.index)


def lacking(names: tuple[str, ...]) -> str | None:
    """The columns without which runs cannot be told apart or placed in time."""
    missing = [name for name in ("Start", "End") if name.lower() not in names]
    if len(missing) == 1 and {"elapsed", "elapsedraw"} & set(names):
        missing = []
    missing = ["JobID"] * set(IDS).isdisjoint(names) + missing
    if missing and set(_CORES).isdisjoint(names):
        missing.append("AllocTRES")  # not needed, but a second message would be about core-hours
    return " and ".join(filter(None, (", ".join(missing[:-1]), *missing[-1:]))) or None


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    delimiter: str = "|"
    quotes: bool = False  # whether a spreadsheet may have saved it
    date_order: str | None = None
    written: tuple[str, ...] = ()  # a job table's own names for its columns
    padded: bool = False  # whether values may be cut short
    bills: bool = False  # whether Slurm is new enough to have billing, as of 17.11
    own: tuple[tuple[str, int], ...] = ()  # the fields that the site maps to columns, and where

    @property
    def is_jobcomp(self) -> bool:
        return "proccnt" in self.written

    @property
    def is_export(self) -> bool:
        """Whether `clusteruse jobs --list` wrote it."""
        return {"running_core_hours", "run_seconds", "file", "line"} <= set(self.written)

    @cached_property
    def used(self) -> dict[str, int]:
        """The position of each column that is read."""
        return {name: self.names.index(name) for name in used_columns(self.names)}

    @cached_property
    def extras(self) -> dict[str, int]:
        """The position of each value that is read too, but never costs a row its place."""
        bare, places = list(map(_bare, self.names)), {}
        for field, names in EXTRAS.items():
            if present := [name for name in names.split() if name in bare]:
                places[field] = bare.index(present[0])
        return places | {OWN + field: at for field, at in self.own if field not in _PLACING}

    @cached_property
    def places(self) -> dict[str, int]:
        return self.used | self.extras

    def with_fields(self, fields: tuple[tuple[str, str], ...]) -> "Layout":
        """Give the site's columns the meanings that `[fields]` says they have."""
        bare, names = list(map(_bare, self.written or self.names)), list(self.names)
        keys = ((field, _bare(plain_name(key))) for field, key in fields)
        own = tuple((field, bare.index(key)) for field, key in keys if key and key in bare)
        if self.is_export or not own:  # our own columns mean what they say
            return self
        for field, at in own:
            if rivals := _PLACING.get(field):
                name = names[at] if names[at] in rivals else rivals[0]
                names = [f"{each}_" if each in rivals else each for each in names]
                names[at] = name
            elif field == "hosts" and names[at] == "nnodes":  # a table's `nodes` may be a list
                names[at] = "nodelist"
        return replace(self, names=tuple(names), own=own)

    @cached_property
    def id(self) -> str:
        return next((name for name in IDS if name in self.names), "jobidraw")

    @cached_property
    def id_pattern(self) -> str:
        """A job's id and what makes it a step's, as two groups."""
        return f"({'[^ ].*?' if self.id == 'id' else ID})({STEP})?"

    @cached_property
    def cell_pattern(self) -> str:
        """The pattern of one cell, in quotes or not, and its delimiter. For `re` and Polars."""
        mark = "".join(rf"\x{ord(c):02x}" if c.isascii() else c for c in self.delimiter)
        return rf' *"((?:[^"]|"")*)" *{mark}|((?s:.*?)){mark}'

    def split(self, line: str) -> list[str]:
        if not (self.quotes and '"' in line):
            return line.split(self.delimiter)
        cells = re.findall(self.cell_pattern, line + self.delimiter)
        return [(inner + bare).replace('""', '"') for inner, bare in cells]


@lru_cache(64)
def from_header(line: str, fields: tuple[tuple[str, str], ...] = ()) -> Layout | None:
    """The layout that a header gives; None unless it names sacct's columns or a job table's."""
    own, table = _from_sacct_header(line), _from_table_header(line, fields)
    own = own and own.with_fields(fields)
    if own is None or table is None:
        return own or table
    if lacking(own.names) or own.id == "id":
        return own if lacking(table.names) else table
    # It stays sacct's, and other names only add to it.
    names = (
        new if new != "id" and old not in KNOWN else old
        for old, new in zip(own.names, table.names, strict=False)
    )
    return replace(own, names=tuple(names)) if own.delimiter == table.delimiter else own


def _from_table_header(line: str, fields: tuple[tuple[str, str], ...]) -> Layout | None:
    delimiter = max(",;\t|", key=line.count)
    written = tuple(map(plain_name, line.split(delimiter)[: _MOST_COLUMNS + 1]))
    names = in_sacct_words(written) if 3 < len(written) <= _MOST_COLUMNS else ()
    if not names:
        return None
    layout = Layout(names, delimiter, quotes=True, written=written).with_fields(fields)
    own = {"partition" if field == "queue" else field for field, _ in layout.own}
    named = {*layout.names, *own}
    # A bare "id" with a start and an end could be any list of events.
    about_jobs = any("job" in name for name in written) or "id" in own
    about_jobs |= "user" in named and ("ncpus" in named or "cores" in own)
    return layout if "id" in named and len(_TELLING & named) >= 3 and about_jobs else None


def _from_sacct_header(line: str) -> Layout | None:
    # A spreadsheet's table may start in its second column, and pandas writes an unnamed index.
    gap = _FIRST_GAP.match(line.lstrip(",;\t"))
    if not gap:
        return None
    delimiter = gap[1].strip(" ")
    if len(set(delimiter)) == 1 and delimiter[0] in ",;\t":
        delimiter = delimiter[0]
    names = tuple(map(plain_name, line.split(delimiter)))
    known, named = sum(name in KNOWN for name in names), sum(map(bool, names))
    enough = known > named / 2 if {"jobid", "jobidraw"} & set(names) else known == named > 2
    if known < 2 or not enough or len(names) > _MOST_COLUMNS:
        return None
    return Layout(names, delimiter, quotes=is_saved(line, delimiter))


def is_saved(header: str, delimiter: str) -> bool:
    return delimiter in (",", ";", "\t") or '"' in header or f"{delimiter} " in header
