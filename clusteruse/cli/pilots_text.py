"""What `pilots` prints without --json."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from clusteruse.render.terminal import print_columns
from clusteruse.words import NOT_RECORDED, printable

_TIMES = {
    "t_h": "wait before the first task",
    "t_x": "first start to last finish",
    "t_xy": "first start to last start",
    "span_s": "first to last event",
}
_PILOT = {
    "resource": ("resource", ""),
    "pilot_last_state": ("last state", ""),
    "cores": ("cores", ""),
    "gpus": ("GPUs", ""),
    "tasks": ("tasks", ""),
    "sum_task_cores": ("tasks x cores", ""),
    "task_rate_per_s": ("task rate", " /s"),
    "agent_runtime_s": ("cores held for", " s"),
    "core_utilization_pct": ("core utilization", "%"),
    "gpu_utilization_pct": ("GPU utilization", "%"),
}
_UNUSED = {
    "start_up": "unused in start-up",
    "between_tasks": "unused between tasks",
    "tail": "unused in the tail",
    "unknown": "use unknown",
}
_KINDS = {"pmgr": "pilot managers", "pilot": "pilots", "tmgr": "task managers", "task": "tasks"}


def print_sessions(reports: list[dict[str, Any]], modes: list[str]) -> None:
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
    rows: list[list[Any]] = [
        ["session", "began (UTC)", "span s", "pilots", "tasks", "core utilization %"]
    ]
    for each in reports:
        figures = (each["span_s"], len(each["pilots"]), each["tasks"], each["core_utilization_pct"])
        rows.append([each["session"], _time(each["t_0"]), *figures])
    print_columns(rows, unknown="-")


def _stat(report: dict[str, Any]) -> None:
    rows = [["  tasks", _shown(report["tasks"], ""), ""], ["  t_0", _time(report["t_0"]), "UTC"]]
    print_columns(rows + [[f"  {k}", _shown(report[k], " s"), said] for k, said in _TIMES.items()])
    for pilot in report["pilots"]:
        _lines(["", f"  {pilot['pilot']}"])
        keys = [key for key in _PILOT if key != "gpu_utilization_pct" or pilot["gpus"]]
        rows = [[f"    {_PILOT[key][0]}", _shown(pilot[key], _PILOT[key][1])] for key in keys]
        for name, seconds in (pilot["unused_core_s"] or {}).items():
            if seconds or name != "unknown":
                rows.append([f"    {_UNUSED[name]}", f"{seconds:,.1f} core-s"])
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
            yield f"{indent}{key}" + (
                f": {json.dumps(value, ensure_ascii=False)}" if values else ""
            )


def _lines(lines: list[str]) -> None:
    click.echo("\n".join(map(printable, lines)))


def _shown(value: Any, unit: str) -> str:
    if value is None or isinstance(value, str):
        return value or NOT_RECORDED
    places = 0 if isinstance(value, int) else 1 if unit == "%" else 3
    return f"{value:z,.{places}f}{unit}"


def _time(time: float | None) -> Any:
    return None if time is None else f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}"
