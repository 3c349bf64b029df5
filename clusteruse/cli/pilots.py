import operator
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from clusteruse.cli import warn
from clusteruse.cli.options import config_flag, json_flag, progress_bar
from clusteruse.errors import InputError
from clusteruse.masking import masked_text
from clusteruse.render.terminal import print_json
from clusteruse.settings import load_settings

if TYPE_CHECKING:
    from clusteruse.questions.pilots.shelf import Shelf
    from logparse.pilots.model import Session

_MODES = ("list", "tree", "dump", "sort", "stat")
_COMPARISONS = {"=": operator.eq, ">": operator.gt, "<": operator.lt}
_WARNED_PROBLEMS = 20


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
    from clusteruse.cli.pilots_text import print_sessions
    from clusteruse.questions.pilots.shelf import Shelf

    modes, paths = _split(arguments)
    keeps = _filter(condition)
    settings = load_settings(paths, config=config)
    shelf = Shelf(settings, settings.logs)
    ids, reports = _chosen(shelf, sessions, [os.fspath(path) for path in settings.logs]), []
    with progress_bar("Reading sessions") as progress:
        for done, session in enumerate(
            shelf.read(ids, documents=bool({"tree", "dump"} & {*modes}))
        ):
            if keeps(session.pilots.height):
                reports.append(_report(session, modes))
            if progress:
                progress((done + 1) / len(ids))
    reports.sort(key=lambda report: report["session"])
    if as_json:
        print_json({"sessions": reports, "problems": [each._asdict() for each in shelf.problems]})
    else:
        print_sessions(reports, modes)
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
    if not (found := re.fullmatch(r"\s*pilots\s*(?:=?(=)|([<>]))\s*([0-9]{1,9})\s*", condition)):
        raise InputError("--filter takes 'pilots = N', 'pilots > N' or 'pilots < N'")
    return lambda pilots: _COMPARISONS[found[1] or found[2]](pilots, int(found[3]))


def _chosen(shelf: "Shelf", asked: tuple[str, ...], paths: list[str]) -> list[str]:
    if shelf.faults:
        raise InputError("; ".join(f"{fault.file}: {fault.reason}" for fault in shelf.faults))
    for problem in shelf.problems:
        warn(f"{problem.file}: {problem.reason}")
    if not shelf.sources:
        raise InputError(masked_text(f"no RADICAL-Pilot session in {', '.join(paths)}"))
    ids = list(dict.fromkeys(each.strip() for text in asked for each in text.split(",")))
    if unknown := [each for each in ids if each not in shelf.sources]:
        raise InputError(masked_text(f"no session {unknown[0]!r} here; `pilots list` names them"))
    return ids or list(shelf.sources)


def _report(session: "Session", modes: list[str]) -> dict[str, Any]:
    from clusteruse.questions.pilots import report

    figures = report.statistics(session, report.usages_of(session))
    figures = figures if "stat" in modes else report.listed(figures)
    if "sort" in modes:
        figures["objects"] = report.objects(session)
    if "tree" in modes:
        figures["tree"] = report.key_tree(session.documents)
    if "dump" in modes:
        figures["dump"] = session.documents
    return figures


def _warn_of(report: dict[str, Any], *, with_notes: bool) -> None:
    for note in report["notes"] if with_notes else ():
        warn(f"{report['session']}: {note}")
    for problem in report["problems"][:_WARNED_PROBLEMS]:
        line = f":{problem['line']}" if problem["line"] else ""
        warn(f"{problem['file']}{line}: {problem['reason']}")
    if more := len(report["problems"][_WARNED_PROBLEMS:]) + report["problems_not_listed"]:
        warn(f"{report['session']}: {more:,} more problems; --json lists them")
