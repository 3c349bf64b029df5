"""The `key=value` message of a PBS or Torque accounting line."""

import re
from functools import cache

import polars as pl

from logparse.jobs import field_values, mapping
from logparse.jobs.field_values import BYTE_UNITS
from logparse.jobs.records import OWN
from logparse.lines import LineBatch, count, number, seconds, size, unless
from logparse.problems import first_true

_EPOCHS = {"submit": "ctime", "eligible": "etime", "start": "start", "end": "end"}
_KEYS = {
    **_EPOCHS,
    "user": "user",
    "group": "group",
    "account": "account",
    "project": "project",
    "name": "jobname",
    "queue": "queue",
    "exec_hosts": "exec_host",
    "vnodes": "exec_vnode",
    "time_limit": "Resource_List.walltime",
    "memory_requested": "Resource_List.mem",
    "gpus": "Resource_List.ngpus",
    "exit": "Exit_status",
    "cpu_seconds": "resources_used.cput",
    "memory_used": "resources_used.mem",
    "walltime": "resources_used.walltime",
    "attempt": "run_count",
}
# What a key follows, if not a space. The first is the user, or the queue where that is all.
_BEFORE = {"user": "; ", "queue": " ;"}
# Values that are often long, each with a key that soon follows.
_LONG = {"name": b" queue=", "exec_hosts": b" Resource_List.", "vnodes": b" Resource_List."}
_WINDOW = 32
# Keys that most sites never write, best first.
_RARE = {
    "qos": ("Resource_List.qos",),
    "reservation": ("resvname", "resvID", "Resource_List.advres"),
    "energy_joules": ("resources_used.energy_used",),  # Torque's
    "kilowatt_hours": ("resources_used.energy",),  # PBS's
}
# The two families give different meanings to the same negative exits.
_EXITS = {0: "COMPLETED", 271: "CANCELLED", **dict.fromkeys([-4, -5, -6], "NODE_FAIL")}
_PBS_EXITS = _EXITS | {
    -12: "PREEMPTED",  # checkpointed and killed
    -19: "CANCELLED",  # by a hook
    **dict.fromkeys([-14, -20], "NODE_FAIL"),
    **dict.fromkeys([-26, -27], "OUT_OF_MEMORY"),
    **dict.fromkeys([-28, -29], "TIMEOUT"),
}
_TORQUE_EXITS = _EXITS | {-10: "OUT_OF_MEMORY", -11: "TIMEOUT", -12: "TIMEOUT"}
# The other negative exits that each family defines say why the job could not be run.
_PBS_FAILURES, _TORQUE_FAILURES = [*range(-30, -9), *range(-7, 0)], [*range(-13, 0)]
_SPACE = "\x1f"  # stands for a space inside a value
_TOKEN = r"""[^ =]*="[^"]*"(?: |$)|[^ =]*='[^']*'(?: |$)|[^ ]* ?"""

_message, _type = pl.col("message"), pl.col("type")


def _value(key: str, message: pl.Expr = _message) -> pl.Expr:
    return message.str.extract(f" {re.escape(key)}=[^ ]*", 0).str.slice(len(key) + 2)


def own_time() -> pl.Expr:
    """The epoch at which the `text` of a Q or S line was written."""
    text = pl.col("text")
    return number(pl.coalesce(_value("start", text), _value("qtime", text)))


def held_cores(start: pl.Expr) -> pl.Expr:
    """The text of what an S line says its job keeps from others. Before a quote it is a value's."""
    pair = start.str.extract(r""" resource_assigned\.ncpus=[^"']*$""", 0)
    return pair.str.slice(len(" resource_assigned.ncpus=")).str.splitn(" ", 2).struct[0]


def fields(rows: pl.DataFrame, own: mapping.Fields) -> pl.DataFrame:
    """The text of each key in `message`, which holds a whole line. `own` are the site's keys."""
    odd = rows.select(_may_hide_keys()).to_series().arg_true()
    if len(odd):
        plain = _spaces_masked(rows["message"].gather(odd))
        rows = rows.with_columns(rows["message"].clone().scatter(odd, plain))
    cut = _after_keys(rows, tuple(_KEYS), _WINDOW)
    filled = cut.select(pl.all().bin.size().max() == _WINDOW).row(0, named=True)
    if longer := tuple(name for name, full in filled.items() if full and name not in _LONG):
        cut = cut.with_columns(_after_keys(rows, longer, None))
    rows = _with_own_keys(_with_rare_keys(rows.hstack(cut.cast(pl.String))), own)
    if len(odd):
        texts = pl.col("user", "group", "account", "project", "name", "queue")
        rows = rows.with_columns(texts.str.replace_all(_SPACE, " ", literal=True))
    return rows


def _plain(value: pl.Expr) -> pl.Expr:
    return unless(value.str.strip_chars("\"'").str.replace_all(_SPACE, " ", literal=True))


def _with_rare_keys(rows: pl.DataFrame) -> pl.DataFrame:
    keys = "|".join(re.escape(key) for keys in _RARE.values() for key in keys)
    rows = rows.with_columns(rare=pl.when(_message.str.contains(f" (?:{keys})=")).then(_message))
    if not rows["rare"].count():
        return rows.with_columns(pl.col("rare").alias(name) for name in _RARE)
    return rows.with_columns(
        pl.coalesce(_plain(_value(key, pl.col("rare"))) for key in keys).alias(name)
        for name, keys in _RARE.items()
    )


def _with_own_keys(rows: pl.DataFrame, own: mapping.Fields) -> pl.DataFrame:
    """Add the site's keys. A job's id and state follow from its lines, and from no one key."""
    cut, texts = {key: name for name, key in _KEYS.items()}, {}
    for field, key in own:
        text = _plain(pl.col(cut[key]) if key in cut else _value(key))
        text = unless(text, "_pbs_project_default")
        if field in _EPOCHS:
            is_epoch = pl.when(text.cast(pl.UInt64, strict=False) > 0)
            texts[field], texts[OWN + field] = (
                is_epoch.then(text).otherwise(field),
                is_epoch.then(True),
            )
        elif field not in ("id", "state"):
            texts[OWN + field] = text
    return rows.with_columns(**texts)


@cache
def _may_hide_keys() -> pl.Expr:
    has = _message.str.contains
    plain_name = has(" jobname=[^ ]* queue=[^ ]* ctime=[0-9]* qtime=")
    return (
        has('="[^" ]* ') | has("'", literal=True) | (has(" jobname=", literal=True) & ~plain_name)
    )


def _spaces_masked(messages: pl.Series) -> pl.Series:
    """Mask the spaces inside quotes or a job's name, after which text could pass for a key."""
    token = pl.element()
    inner = token.str.strip_suffix(" ").str.replace_all(" ", _SPACE, literal=True)
    masked = _message.str.extract_all(_TOKEN).list.eval(inner).list.join(" ")
    # Torque does not quote a name, but the queue follows it, at times after the exit status.
    parts = _message.str.extract_groups(r"^(.*? jobname=)(.*)( queue=.*)$").struct
    before, name, after = parts[0], parts[1], parts[2]
    status = pl.when(~after.str.contains(" Exit_status=", literal=True)).then(
        name.str.extract(" Exit_status=-?[0-9]+$", 0)
    )
    name = name.str.strip_suffix(status.fill_null("")).str.replace_all(" ", _SPACE, literal=True)
    named = pl.concat_str(before, name, status.fill_null(""), after)
    frame = messages.to_frame().select(message=masked)
    return frame.select(message=pl.coalesce(named, _message)).to_series()


def _after_keys(rows: pl.DataFrame, names: tuple[str, ...], most: int | None) -> pl.DataFrame:
    """Each value's first bytes. Slices are copies, so short ones are quicker."""
    windows = rows.select(_window(name, most) for name in names)
    return windows.select(map(_to_first_space, names))


@cache
def _window(name: str, most: int | None) -> pl.Expr:
    message, key = _message.cast(pl.Binary).bin, _KEYS[name]
    place = pl.coalesce(message.find(f"{mark}{key}=".encode()) for mark in _BEFORE.get(key, " "))
    first = place + len(key) + 2
    if name in _LONG:
        # Where that key comes first, the unsigned difference wraps round, and so takes the rest.
        length = (message.find(_LONG[name]) - first).fill_null(message.size())
        return message.slice(first, length).alias(name)
    return message.slice(first, most).alias(name)


@cache
def _to_first_space(name: str) -> pl.Expr:
    window = pl.col(name).bin
    return window.head(window.find(b" ").fill_null(window.size()))


@cache
def fault() -> pl.Expr:
    """Why the fields make no record."""
    closes_run = ((_type == "E") | (_type == "R")) & ~pl.col("borrowed")
    faults = {"no end time: the line may be cut short": closes_run & pl.col("end").is_null()}
    for name, key in _EPOCHS.items():
        epoch = pl.col(name).cast(pl.UInt64, strict=False)
        faults[f"{key} is not a number"] = pl.col(name).is_not_null() & epoch.is_null()
    return first_true(faults)


@cache
def unknown_exit() -> pl.Expr:
    exit = pl.col("exit")
    known = (
        pl.when("torque").then(exit.is_in(_TORQUE_FAILURES)).otherwise(exit.is_in(_PBS_FAILURES))
    )
    reason = pl.format("Exit_status {} is not known; counted as FAILED", exit)
    return pl.when(_type == "E", exit < 0, ~known).then(reason)


def values(rows: pl.DataFrame, lines: LineBatch) -> pl.DataFrame:
    """The fields as a record's columns, but for times, which are epochs."""
    rows = rows.with_columns(_typed())
    rows = rows.with_columns(
        pl.when(pl.col("cores") > 0).then("cores"),
        nodes=count(pl.col("hosts").str.count_matches(",", literal=True) + 1),
        hosts=unless(pl.col("hosts")),
    )
    if rows["cores"].has_nulls() or rows["torque"].any():
        rows = _from_requests(rows)
    spare = {name: name for name in ("qos", "energy_joules", "held_cores") if name in rows}
    rows = field_values.typed(rows, lines, spare | {"kilowatt_hours": "energy_joules"})
    rows = rows.with_columns(pl.col("energy_joules").fill_null(pl.col("kilowatt_hours") * 3.6e6))
    # The site's values are what others are derived from, and outrank those in turn.
    rows = mapping.preferred(mapping.typed(rows, lines))
    return mapping.preferred(rows.with_columns(_derived()))


@cache
def _typed() -> list[pl.Expr]:
    def text(name: str, *placeholders: str) -> pl.Expr:
        return unless(pl.col(name).str.strip_chars("\"'"), *placeholders).alias(name)

    epochs = (pl.col(name).cast(pl.Float64, strict=False) for name in _EPOCHS)
    return [
        *(pl.when(epoch > 0).then(epoch) for epoch in epochs),
        *(text(name) for name in ("user", "group", "account", "name", "queue")),
        text("project", "_pbs_project_default"),
        *(seconds(pl.col(name)).alias(name) for name in ("time_limit", "cpu_seconds", "walltime")),
        *(
            size(pl.col(name), BYTE_UNITS).alias(name)
            for name in ("memory_requested", "memory_used")
        ),
        count(pl.col("gpus", "exit", "attempt")),
        (pl.col("project").is_null() & pl.col("vnodes").is_null()).alias("torque"),
        *_allocated(),
    ]


def _allocated() -> list[pl.Expr]:
    """Cores and hosts, from the lists of where the job ran."""
    item = pl.element()
    several = pl.when(pl.col("exec_hosts").str.contains("+", literal=True)).then("exec_hosts")
    names = several.str.split("+").list.eval(item.str.splitn("/", 2).struct[0])
    one = unless(pl.col("exec_hosts")).str.splitn("/", 2).struct[0]
    hosts = pl.coalesce(names.list.unique(maintain_order=True).list.join(","), one)
    return [in_vnodes(pl.col("vnodes"), "ncpus").alias("cores"), hosts.alias("hosts")]


def in_vnodes(vnodes: pl.Expr, resource: str) -> pl.Expr:
    """The total of a resource in `(n1:ncpus=4)+(n2:ncpus=4:ngpus=1)`."""
    amount = pl.element().str.slice(len(resource) + 2).cast(pl.Int64, strict=False)
    return count(vnodes.str.extract_all(f":{resource}=[0-9]+").list.eval(amount).list.sum())


def _from_requests(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill in cores from Torque's slots, or from the request of a job that has not started."""
    message = pl.when(pl.col("cores").is_null()).then(_message)

    def asked(key: str) -> pl.Expr:
        return _value(f"Resource_List.{key}", message)

    by_slots = pl.col("torque") | (pl.col("cores").is_null() & pl.col("exec_hosts").is_not_null())
    rows = rows.with_columns(nodes=pl.coalesce("nodes", count(asked("nodect"))))
    if not rows.select(by_slots.any()).item():
        return rows.with_columns(cores=pl.coalesce("cores", count(asked("ncpus"))))
    rows = rows.with_columns(spec=pl.when(by_slots).then(asked("nodes")))
    spec = pl.col("spec")
    slots = _slots(pl.when(pl.col("cores").is_null()).then("exec_hosts"))
    cores = pl.coalesce(
        "cores",
        pl.when(slots > 0).then(slots),
        _over_nodes(spec, "ppn", 1),
        pl.when(by_slots).then(count(asked("procs"))),
        count(asked("ncpus")),
    )
    given = _value("exec_gpus", message).str.count_matches("/", literal=True)
    in_spec = _over_nodes(pl.when(spec.str.contains(":gpus=", literal=True)).then(spec), "gpus", 0)
    gpus = pl.coalesce(count(n) for n in (given, in_spec, asked("gpus"), asked("gpu")))
    rows = rows.with_columns(
        cores=count(cores),
        gpus=pl.coalesce("gpus", pl.when(by_slots).then(gpus)),
        per_core=pl.when(by_slots).then(size(asked("pmem"), BYTE_UNITS)),
    )
    per_job = pl.col("per_core") * pl.col("cores")
    return rows.with_columns(memory_requested=pl.coalesce("memory_requested", per_job))


def _slots(hosts: pl.Expr) -> pl.Expr:
    """The cores in `n1/0+n1/1`, `n1/0-3,7` or `n1/0*128`."""
    slot = pl.element().str.strip_chars_start("/,")
    ends, times = slot.str.splitn("-", 2).struct, slot.str.splitn("*", 2).struct[1]
    low, high, times = (part.cast(pl.Int64, strict=False) for part in (ends[0], ends[1], times))
    each = pl.coalesce(times, high - low + 1, 1)
    return hosts.str.extract_all("[/,][0-9]+(?:[-*][0-9]+)?").list.eval(each).list.sum()


def _over_nodes(spec: pl.Expr, key: str, default: int) -> pl.Expr:
    """The total of `key` in `2:ppn=8+n7:ppn=4`, where a host's name counts as one node."""
    part = pl.element()
    nodes = count(part.str.splitn(":", 2).struct[0]).fill_null(1).cast(pl.Int64)
    each = count(part.str.extract(f":{key}=([0-9]+)")).fill_null(default)
    return spec.str.split("+").list.eval(nodes * each).list.sum()


@cache
def _derived() -> list[pl.Expr]:
    exit, torque, walltime = pl.col("exit"), pl.col("torque"), pl.col("walltime")
    # Before there was an exit status for it, a job out of time was told only by a signal.
    out_of_time = (exit > 128) & (walltime >= pl.col("time_limit"))
    pbs_state, torque_state = (
        exit.replace_strict(states, default="FAILED") for states in (_PBS_EXITS, _TORQUE_EXITS)
    )
    state = (
        pl.when(out_of_time)
        .then(pl.lit("TIMEOUT"))
        .when(exit.is_not_null())
        .then(pl.when(torque).then(torque_state).otherwise(pbs_state))
    )
    gpu_type = (
        pl.when(pl.col("gpus") > 0)
        .then(_message)
        .str.extract(r" Resource_List\.(?:select=(?:[^ ]*?[:+])?)?gpu_(?:type|model)=([^ :+]+)")
    )
    started = pl.col("start").is_not_null() | (walltime > 0)
    return [
        state.alias("state"),
        exit.cast(pl.String).alias("exit_code"),
        gpu_type.alias("gpu_type"),
        pl.coalesce("account", "project", pl.when(torque).then("group")).alias("account"),
        pl.when(started).then(pl.col("cpu_seconds", "memory_used", "energy_joules")),
    ]
