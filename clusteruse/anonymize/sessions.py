"""Mask a pilot session: always its logins, and with `anonymize` whatever may name somebody."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import polars as pl

from clusteruse.anonymize.pseudonyms import Pseudonyms
from clusteruse.errors import InputError
from clusteruse.masking import MASK, is_secret, masked_script, masked_text
from logparse.pilots.model import Problem, Session

_NUMBERED = r"(?:pilot|task|unit|[ptu]mgr)\.\d+"
_PLAIN_FILE = re.compile(rf"{_NUMBERED}(?:\.prof|\.json)?|bootstrap_0\.prof")


class SessionMask:
    def __init__(self, pseudonyms: Pseudonyms | None) -> None:
        self._names, self.hides_names = pseudonyms, pseudonyms is not None

    def id(self, session: str) -> str:
        """Mask a session's id, which holds its owner's name."""
        return self._names.of("session", session) if self._names else _masked(session)

    def session(self, session: Session) -> Session:
        return _without_logins(_anonymized(self._names, session) if self._names else session)

    def problems(self, problems: list[Problem]) -> list[Problem]:
        if self._names:
            return _anonymized_problems(self._names, problems)
        return _masked_problems(problems)

    def faults(self, faults: list[Problem], roots: Sequence[str]) -> list[Problem]:
        """Mask paths that could not be read. The `roots`, which the user gave, keep their names."""
        given = [fault for fault in faults if fault.file in roots]
        return _masked_problems(given) + self.problems([f for f in faults if f not in given])


def _anonymized(names: Pseudonyms, session: Session) -> Session:
    """Replace the ids that a session's owner chose. Those that RADICAL-Pilot numbered stay."""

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
        problems=_anonymized_problems(names, session.problems),
        documents={},
    )


def _anonymized_problems(names: Pseudonyms, problems: list[Problem]) -> list[Problem]:
    def hidden(file: str) -> str:
        parts = file.split("/")
        return "/".join(p if _PLAIN_FILE.fullmatch(p) else names.file_name(p) for p in parts)

    files = {file: hidden(file) for file in {problem.file for problem in problems}}
    reasons = {why: names.skip_reason(why) for why in {problem.reason for problem in problems}}
    return [Problem(files[file], line, reasons[reason]) for file, line, reason in problems]


def _without_logins(session: Session) -> Session:
    def masked(table: pl.DataFrame, *columns: str) -> pl.DataFrame:
        for column in columns:
            risky = table[column].filter(table[column].str.contains("[@?&#]")).unique()
            if len(risky):
                table = table.with_columns(pl.col(column).replace({t: _masked(t) for t in risky}))
        return table

    try:
        documents = _masked_tree(session.documents)
    except RecursionError:
        raise InputError(f"{_masked(session.id)}: a document is nested too deeply") from None
    return replace(
        session,
        id=_masked(session.id),
        pilots=masked(session.pilots, "uid", "resource"),
        tasks=masked(session.tasks, "uid", "pilot"),
        managers={kind: list(map(_masked, ids)) for kind, ids in session.managers.items()},
        problems=_masked_problems(session.problems),
        documents=documents,
    )


def _masked(text: str) -> str:
    return masked_text(text) if "@" in text or "?" in text or "&" in text or "#" in text else text


def _masked_problems(problems: list[Problem]) -> list[Problem]:
    path = cache(lambda file: "/".join(map(_masked, _masked(file).split("/"))))
    return [Problem(path(file), line, _masked(reason)) for file, line, reason in problems]


def _masked_tree(documents: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    # Most tasks have the same few keys and commands.
    script, secret = cache(masked_script), cache(is_secret)

    def asks_for_secret(flag: Any) -> bool:
        return isinstance(flag, str) and flag.startswith("-") and "=" not in flag and secret(flag)

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                _masked(key): MASK if each is not None and secret(key) else masked(each)
                for key, each in value.items()
            }
        if isinstance(value, list):
            pairs = pairwise([None, *value])
            return [MASK if asks_for_secret(flag) else masked(each) for flag, each in pairs]
        return script(value) if isinstance(value, str) else value

    return {
        kind: {_masked(uid): masked(document) for uid, document in own.items()}
        for kind, own in documents.items()
    }
