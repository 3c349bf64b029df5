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
        try:
            documents = {} if self._names else _masked_tree(session.documents)
        except RecursionError:
            raise InputError(f"{self.id(session.id)}: a document is nested too deeply") from None
        pilots, tasks, ids = session.pilots, session.tasks, self._ids
        return replace(
            session,
            id=self.id(session.id),
            pilots=pilots.with_columns(ids("pilot", pilots["uid"]), _no_logins(pilots["resource"])),
            tasks=tasks.with_columns(ids("task", tasks["uid"]), ids("pilot", tasks["pilot"])),
            managers={
                kind: ids(kind, pl.Series(own, dtype=pl.String)).to_list()
                for kind, own in session.managers.items()
            },
            problems=self.problems(session.problems),
            documents=documents,
        )

    def problems(self, problems: list[Problem]) -> list[Problem]:
        return _masked_problems(problems, self._names)

    def faults(self, faults: list[Problem], roots: Sequence[str]) -> list[Problem]:
        """Mask paths that could not be read. The `roots`, which the user gave, keep their names."""
        given = [fault for fault in faults if fault.file in roots]
        return _masked_problems(given, None) + self.problems([f for f in faults if f not in given])

    def _ids(self, kind: str, ids: pl.Series) -> pl.Series:
        """Mask the ids that a session's owner chose. Those that RADICAL-Pilot numbered stay."""
        if self._names is None:
            return _no_logins(ids)
        chosen = ids.filter(~ids.str.contains(f"^{_NUMBERED}$")).unique()
        return ids.replace(chosen, self._names.labels(kind, chosen)) if len(chosen) else ids


def _no_logins(texts: pl.Series) -> pl.Series:
    risky = texts.filter(texts.str.contains("[@?&#]")).unique()
    return texts.replace({text: _masked(text) for text in risky}) if len(risky) else texts


def _masked(text: str) -> str:
    return masked_text(text) if "@" in text or "?" in text or "&" in text or "#" in text else text


def _masked_problems(problems: list[Problem], names: Pseudonyms | None) -> list[Problem]:
    def part(name: str) -> str:
        return names.file_name(name) if names and not _PLAIN_FILE.fullmatch(name) else _masked(name)

    # Thousands of problems may share a file and a reason.
    path = cache(lambda file: "/".join(map(part, (file if names else _masked(file)).split("/"))))
    why = cache(lambda reason: _masked(names.skip_reason(reason) if names else reason))
    return [Problem(path(file), line, why(reason)) for file, line, reason in problems]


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
