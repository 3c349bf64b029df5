"""A pilot session, without what may name somebody. Its id holds its owner's name."""

import re
from dataclasses import replace

import polars as pl

from clusteruse.anonymize import wording
from clusteruse.anonymize.pseudonyms import Pseudonyms
from logparse.pilots.model import Problem, Session

_NUMBERED = r"(?:pilot|task|unit|[ptu]mgr)\.\d+"
_PLAIN_FILE = re.compile(rf"{_NUMBERED}(?:\.prof|\.json)?|bootstrap_0\.prof")


def hidden_session(names: Pseudonyms, session: Session) -> Session:
    """An id that RADICAL-Pilot numbered stays. One that its owner chose does not."""

    def hidden(kind: str, ids: pl.Series) -> pl.Series:
        chosen = ids.filter(~ids.str.contains(f"^{_NUMBERED}$")).unique()
        return ids.replace(chosen, names.labels(kind, chosen)) if len(chosen) else ids

    pilots, tasks = session.pilots, session.tasks
    return replace(
        session,
        id=names.of("session", session.id),
        pilots=pilots.with_columns(hidden("pilot", pilots["uid"])),
        tasks=tasks.with_columns(hidden("task", tasks["uid"]), hidden("pilot", tasks["pilot"])),
        managers={
            kind: hidden(kind, pl.Series(ids, dtype=pl.String)).to_list()
            for kind, ids in session.managers.items()
        },
        problems=hidden_problems(names, session.problems),
        documents={},
    )


def hidden_problems(names: Pseudonyms, problems: list[Problem]) -> list[Problem]:
    def hidden(file: str) -> str:
        parts = file.split("/")
        return "/".join(
            p if _PLAIN_FILE.fullmatch(p) else wording.file_name(names, p) for p in parts
        )

    files = {file: hidden(file) for file in {problem.file for problem in problems}}
    reasons = {why: wording.why_skipped(names, why) for why in {p.reason for p in problems}}
    return [Problem(files[file], line, reasons[reason]) for file, line, reason in problems]
