"""Keyed pseudonyms for names, and messages without the text that may name somebody."""

import hashlib
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

import platformdirs
import polars as pl

from clusteruse.errors import InputError
from clusteruse.words import WITHHELD
from clusteruse.writing import atomic_write

VARIABLE = "CLUSTERUSE_ANONYMIZE_KEY"
DIGEST_BYTES = 6

_DATE = r"(?:19|20)\d\d(?:[-_ .]?(?:0[1-9]|1[0-2])(?:[-_ .]?[0-3]\d)?)?|[0-3]?\d"
_WORDS = (
    "accounting|acct|bz2|causes|clusteruse|csv|gpus|gz|history|jobs|json|logs?|lsb|nodes|parquet|sacct"
    "|jsonl|snapshots|swf|synthetic|tar|tgz|txt|waiting|why|xml|xz|zip|zst"
)
_PLAIN_NAME = re.compile(rf"(?:[-_ .]|\b(?:{_DATE}|{_WORDS})(?![^-_ .]))*+")
_REPEAT = "already read as "
_DAMAGED, _READ_IN_PART = "damaged: ", "; the lines before the damage were read"
# A job table's id is free text, so the example runs to the last thing that can end it.
_EXAMPLE = re.compile(r"(?<=, such as )(?:.*(?=, seem to )|.*(?=: )|.*)", re.DOTALL)
_JOB_NUMBER = re.compile(r"[\d_+.#\[\]-]+")


class Pseudonyms:
    """Hashes names with BLAKE2b in its keyed mode (RFC 7693)."""

    def __init__(self, key: bytes) -> None:
        self._key = hashlib.sha256(key).digest()  # BLAKE2b takes no more than 64 bytes

    def of(self, kind: str, name: str) -> str:
        """A name's pseudonym, as user-3fa91c0e5b7d. Each kind of name has unrelated ones."""
        return self._each(kind, [name])[0]

    def labels(self, kind: str, names: pl.Series) -> pl.Series:
        """Mask a column that figures are grouped by, where two names must never merge."""
        distinct = names.unique().drop_nulls()
        hidden = self._each(kind, distinct.to_list())
        if len(set(hidden)) < len(hidden):
            raise InputError(f"two {kind}s would get the same pseudonym; use another key")
        if not hidden:
            return names
        return names.replace_strict(distinct, pl.Series(hidden, dtype=names.dtype))

    def when_read(self, kind: str, names: pl.Expr) -> pl.Expr:
        """Mask text lazily. It may differ in millions of rows, and few are asked for."""

        def hide(batch: pl.Series) -> pl.Series:
            distinct = batch.unique().drop_nulls()
            hidden = pl.Series(self._each(kind, distinct.to_list()), dtype=pl.String)
            return batch.replace(distinct, hidden)

        return names.map_batches(hide, pl.String, is_elementwise=True)

    def file_name(self, name: str) -> str:
        """Mask a path, as exports are often named after a user. Parts such as jobs-2025 stay."""
        parts = name.split("/")
        return "/".join(p if _PLAIN_NAME.fullmatch(p) else self.of("file", p) for p in parts)

    def skip_reason(self, reason: str) -> str:
        """Mask the reason why a file was skipped."""
        if reason.startswith(_REPEAT):
            return _REPEAT + self.file_name(reason.removeprefix(_REPEAT))
        if reason.startswith(_DAMAGED):  # in a library's words, which may name an archive's member
            return _DAMAGED + WITHHELD + _READ_IN_PART * reason.endswith(_READ_IN_PART)
        masked: str = pl.select(unquoted(pl.lit(reason))).item()
        return masked

    def _each(self, kind: str, names: list[str]) -> list[str]:
        keyed = hashlib.blake2b(key=self._key, person=kind.encode(), digest_size=DIGEST_BYTES)
        hidden = []
        for name in names:
            digest = keyed.copy()
            digest.update(name.encode())
            hidden.append(f"{kind}-{digest.hexdigest()}")
        return hidden


def find_key(named: Path | None) -> bytes:
    """The secret key: from the environment, else the named file, else one made on first use."""
    if given := os.fsencode(os.environ.get(VARIABLE, "")).strip():
        return given
    # Not in the cache: a new key would give everybody a new pseudonym.
    file = named or platformdirs.user_config_path("clusteruse") / "anonymize.key"
    try:
        if named is None and not file.exists():
            _create(file)
        key = file.read_bytes().strip()
    except OSError as error:
        advice = "" if named else f". Set anonymize_key_file or {VARIABLE}"
        raise InputError(f"no key for pseudonyms: {file}: {error.strerror}{advice}") from error
    if not key:
        raise InputError(f"no key for pseudonyms: {file} is empty")
    return key


def _create(file: Path) -> None:
    """Make a key unless there is one by now, so that processes that race get the same key."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), atomic_write(file, mode=0o600, overwrite=False) as out:
        out.write(f"{secrets.token_hex(32)}\n".encode())


def unquoted(reasons: pl.Expr) -> pl.Expr:
    """Withhold quoted text, from the first quote to the last, as it may hold quotes itself."""
    spelled_by_python = r"""(?s)^([^"]*cannot read [\w.]+ )(?:['\[{].*|"[^"]*$)"""
    return (
        reasons.str.replace(spelled_by_python, f"${{1}}{WITHHELD}")
        .str.replace(r'(?s)".*"', WITHHELD)
        .str.replace(r"(?s)(`collect` writes it: ).*", f"${{1}}{WITHHELD}")
        .str.replace(r"\S+( is given twice)", f"{WITHHELD}${{1}}")
    )


def without_example(warning: str) -> str:
    """Withhold the job that a warning gives as an example, unless its id is a plain number."""
    return _EXAMPLE.sub(lambda id: id[0] if _JOB_NUMBER.fullmatch(id[0]) else WITHHELD, warning)
