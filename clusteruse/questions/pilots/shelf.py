"""The sessions under some paths, as they may be shown. Pages and commands read through this."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import polars as pl

from clusteruse.anonymize.key import find_key
from clusteruse.anonymize.pilots import hidden_problems, hidden_session
from clusteruse.anonymize.pseudonyms import Pseudonyms
from clusteruse.errors import InputError
from clusteruse.masking import MASK, is_secret, masked_script, masked_text, masked_value
from clusteruse.settings import Settings
from logparse.pilots.find import find_sessions
from logparse.pilots.model import Problem, Session
from logparse.pilots.read import read_sessions


class Shelf:
    def __init__(self, settings: Settings, paths: Iterable[str | os.PathLike[str]]) -> None:
        key = find_key(settings.anonymize_key_file) if settings.anonymize else None
        self._names = names = Pseudonyms(key) if key else None
        finding = find_sessions(paths)
        shown = {
            names.of("session", source.id) if names else _masked(source.id): source
            for source in finding.sources
        }
        self.sources = dict(sorted(shown.items()))
        self.faults = _masked_problems(finding.faults)
        self.problems = (
            hidden_problems(names, finding.problems)
            if names
            else _masked_problems(finding.problems)
        )

    def read(self, ids: Iterable[str], *, documents: bool = False) -> Iterator[Session]:
        """In the order in which their files lie."""
        if documents and self._names:
            raise InputError("with anonymize, documents are withheld: they are full of names")
        for _, session in read_sessions(map(self.sources.__getitem__, ids), documents=documents):
            yield _without_logins(hidden_session(self._names, session) if self._names else session)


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
    script = cache(masked_script)  # most tasks have the same few

    def masked(value: Any) -> Any:
        if isinstance(value, dict):
            return {_masked(key): masked_value(key, masked(each)) for key, each in value.items()}
        if isinstance(value, list):
            pairs = pairwise([None, *value])
            return [MASK if _asks_for_secret(flag) else masked(each) for flag, each in pairs]
        return script(value) if isinstance(value, str) else value

    return {
        kind: {_masked(uid): masked(document) for uid, document in own.items()}
        for kind, own in documents.items()
    }


def _asks_for_secret(flag: Any) -> bool:
    return isinstance(flag, str) and flag.startswith("-") and "=" not in flag and is_secret(flag)
