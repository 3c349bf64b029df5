"""`clusteruse pilots`: how well RADICAL-Pilot sessions filled their pilots."""

import json
import operator
import os
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from clusteruse.cli import warn
from clusteruse.cli.options import config_flag, json_flag, progress_bar
from clusteruse.errors import InputError
from clusteruse.masking import masked_text
from clusteruse.render.terminal import print_columns, print_json, print_table
from clusteruse.settings import load_settings
from clusteruse.words import NOT_RECORDED, percent, printable

if TYPE_CHECKING:
    from clusteruse.profiles import SessionIndex

_MODES = ("list", "tree", "dump", "sort", "stat")
_COMPARISONS = {"=": operator.eq, ">": operator.gt, "<": operator.lt}
_WARNED_PROBLEMS = 20
_TIMES = {
    "t_h": "wait before the first task",
    "t_x": "first start to last finish",
    "t_xy": "first start to last start",
    "span_s": "first to last event",
}
_PILOT = {  # each figure's unit, and its label unless the page has it too
    "resource": ("", None),
    "pilot_last_state": ("", "last state"),
    "cores": ("", "cores"),
    "gpus": ("", "GPUs"),
    "tasks": ("", None),
    "sum_task_cores": ("", "tasks x cores"),
    "task_rate_per_s": (" /s", None),
    "agent_runtime_s": (" s", "cores held for"),
    "core_utilization_pct": ("%", None),
    "gpu_utilization_pct": ("%", None),
}
_KINDS = {"pmgr": "pilot managers", "pilot": "pilots", "tmgr": "task managers", "task": "tasks"}


@click.command("pilots")
@click.argument("arguments", nargs=-1, metavar="[MODE[,MODE]] PATH...")
@click.option("--session", "sessions", multiple=True, metavar="ID[,ID]", help="Only these.")
@click.option("--filter", "condition", metavar="'pilots > N'", help="Also with = and <.")
@config_flag
@json_flag
def command(
    arguments: tuple[str, ...],
    sessions: tuple[str, ...],
    condition: str | None,
    config: str | None,
    as_json: bool,
) -> None:
    """Print how well RADICAL-Pilot sessions filled their pilots.

    \b
    list  A line for each session (the default)
    stat  Times, utilization and state durations
    sort  A session's ids, by type
    tree  Its documents and their keys
    dump  The same, with their values
    """
    from clusteruse.dataset import Dataset
    from clusteruse.questions.pilots.report import session_report

    modes, paths = _split(arguments)
    keeps = _filter(condition)
    settings = load_settings(paths, config=config)
    index = Dataset.of_profiles(settings).profiles.sessions()
    ids, reports = _chosen(index, sessions, [os.fspath(path) for path in settings.logs]), []
    documents = "tree" in modes or "dump" in modes
    with progress_bar("Reading sessions") as progress:
        for done, session in enumerate(index.read(ids, documents=documents)):
            if keeps(session.pilots.height):
                reports.append(session_report(session, modes))
            if progress:
                progress((done + 1) / len(ids))
    reports.sort(key=lambda report: report["session"])
    if as_json:
        print_json({"sessions": reports, "problems": [each._asdict() for each in index.problems]})
    else:
        _print_sessions(reports, modes)
    for report in reports:
        _warn_of(report, with_notes=not as_json and "stat" not in modes)


def _split(arguments: tuple[str, ...]) -> tuple[list[str], tuple[str, ...]]:
    if "" in arguments:
        raise InputError("a PATH is empty")
    words = arguments[0].lower().split(",") if arguments else [""]
    if all(word in _MODES for word in words):
        return list(dict.fromkeys(words)), arguments[1:]
    if arguments and re.fullmatch(r"[A-Za-z,]+", arguments[0]) and not os.path.exists(arguments[0]):
        raise InputError(f"{arguments[0]} is neither a path nor among {', '.join(_MODES)}")
    return ["list"], arguments


def _filter(condition: str | None) -> Callable[[int], bool]:
    if condition is None:
        return lambda _: True
    if not (match := re.fullmatch(r"\s*pilots\s*(?:=?(=)|([<>]))\s*([0-9]{1,9})\s*", condition)):
        raise InputError("--filter takes 'pilots = N', 'pilots > N' or 'pilots < N'")
    return lambda pilots: _COMPARISONS[match[1] or match[2]](pilots, int(match[3]))


def _chosen(index: "SessionIndex", asked: tuple[str, ...], paths: list[str]) -> list[str]:
    if index.faults:
        raise InputError("; ".join(f"{fault.file}: {fault.reason}" for fault in index.faults))
    for problem in index.problems:
        warn(f"{problem.file}: {problem.reason}")
    if not index.ids:
        raise InputError(masked_text(f"no RADICAL-Pilot session in {', '.join(paths)}"))
    known = set(index.ids)
    ids = list(dict.fromkeys(each.strip() for text in asked for each in text.split(",")))
    if unknown := [each for each in ids if each not in known]:
        raise InputError(masked_text(f"no session {unknown[0]!r} here; `pilots list` names them"))
    return ids or index.ids


def _warn_of(report: dict[str, Any], *, with_notes: bool) -> None:
    for note in report["notes"] if with_notes else ():
        warn(f"{report['session']}: {note}")
    for problem in report["problems"][:_WARNED_PROBLEMS]:
        line = f":{problem['line']}" if problem["line"] else ""
        warn(f"{problem['file']}{line}: {problem['reason']}")
    if more := len(report["problems"][_WARNED_PROBLEMS:]) + report["problems_not_listed"]:
        warn(f"{report['session']}: {more:,} more problems; --json lists them")


def _print_sessions(reports: list[dict[str, Any]], modes: list[str]) -> None:
    if "list" in modes:
        _list(reports)
    for number, report in enumerate(reports if modes != ["list"] else ()):
        click.echo("\n" * bool(number or "list" in modes) + printable(report["session"]))
        for mode in modes:
            if mode == "stat":
                _stat(report)
            elif mode == "sort":
                for kind, ids in report["objects"].items():
                    _lines([f"  {_KINDS[kind]} ({len(ids):,})", *(f"    {uid}" for uid in ids)])
            elif mode != "list":
                _lines(list(_tree(report[mode], "  ", values=mode == "dump")))


def _list(reports: list[dict[str, Any]]) -> None:
    utilization = f"{_label('core_utilization_pct')} %"
    rows: list[list[Any]] = [["session", "began (UTC)", "span s", "pilots", "tasks", utilization]]
    for each in reports:
        figures = (each["span_s"], len(each["pilots"]), each["tasks"], each["core_utilization_pct"])
        rows.append([each["session"], _time(each["t_0"]), *figures])
    print_table(rows, unknown="-")


def _stat(report: dict[str, Any]) -> None:
    rows = [["  tasks", _shown(report["tasks"], ""), ""], ["  t_0", _time(report["t_0"]), "UTC"]]
    rows += [[f"  {key}", _shown(report[key], " s"), meaning] for key, meaning in _TIMES.items()]
    print_columns(rows)
    for pilot in report["pilots"]:
        _lines(["", f"  {pilot['pilot']}"])
        rows = [
            [f"    {label or _label(key)}", _shown(pilot[key], unit)]
            for key, (unit, label) in _PILOT.items()
            if key != "gpu_utilization_pct" or pilot["gpus"]
        ]
        for name, seconds in (pilot["unused_core_s"] or {}).items():
            if seconds or name != "unknown":
                rows.append([f"    {_label(name)}", f"{seconds:,.1f} core-s"])
        print_columns(rows)
        _lines([f"    {pilot['summary']}"])
        _durations(["pilot state", "seconds"], [[k, v] for k, v in pilot["pilot_state_s"].items()])
        states = [[state, *each.values()] for state, each in pilot["task_state_s"].items()]
        _durations(["task state", "tasks", "mean s", "deviation s"], states)
    if report["notes"]:
        _lines(["", *(f"  Note: {note}" for note in report["notes"])])


def _durations(headings: list[str], rows: list[list[Any]]) -> None:
    if rows:
        cells = [headings, *([_shown(cell, "") for cell in row] for row in rows)]
        click.echo()
        print_columns([[f"    {row[0]:28}", *(f"{cell:>11}" for cell in row[1:])] for row in cells])


def _tree(node: dict[str, Any], indent: str, *, values: bool) -> Iterator[str]:
    for key, value in node.items():
        if isinstance(value, dict) and value:
            yield f"{indent}{key}"
            yield from _tree(value, f"{indent}  ", values=values)
        else:
            shown = f": {json.dumps(value, ensure_ascii=False)}" if values else ""
            yield f"{indent}{key}{shown}"


def _lines(lines: list[str]) -> None:
    click.echo("\n".join(map(printable, lines)))


def _label(key: str) -> str:
    from clusteruse.questions.pilots.report import LABELS

    return LABELS[key].lower().replace("gpu", "GPU")


def _shown(value: Any, unit: str) -> str:
    from clusteruse.questions.pilots.report import SECONDS_PLACES, small_number

    if value is None or isinstance(value, str):
        return value or NOT_RECORDED
    if unit == " /s":
        return small_number(value) + unit
    if unit == "%":
        return percent(value)
    places = 0 if isinstance(value, int) else SECONDS_PLACES
    return f"{value:z,.{places}f}{unit}"


def _time(time: float | None) -> Any:
    return None if time is None else f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}"
