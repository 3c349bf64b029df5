"""File names, and reasons for setting input aside, without what may name somebody."""

import re

import polars as pl

from clusteruse.anonymize.pseudonyms import Pseudonyms

WITHHELD = "(withheld)"

_DATE = r"(?:19|20)\d\d(?:[-_ .]?(?:0[1-9]|1[0-2])(?:[-_ .]?[0-3]\d)?)?|[0-3]?\d"
_WORDS = (
    "accounting|acct|bz2|causes|clusteruse|csv|gpus|gz|history|jobs|json|logs?|lsb|nodes|parquet|sacct"
    "|jsonl|snapshots|swf|synthetic|tar|tgz|txt|waiting|why|xml|xz|zip|zst"
)
_PLAIN_NAME = re.compile(rf"(?:[-_ .]|\b(?:{_DATE}|{_WORDS})(?![^-_ .]))*+")
_REPEAT = "already read as "
_DAMAGED, _READ_IN_PART = "damaged: ", "; the lines before the damage were read"


def file_name(pseudonyms: Pseudonyms, name: str) -> str:
    """Exports are often named after a user, so only parts such as jobs-2025-03-01.sacct stay."""
    return "/".join(
        part if _PLAIN_NAME.fullmatch(part) else pseudonyms.of("file", part)
        for part in name.split("/")
    )


def unquoted(reasons: pl.Expr) -> pl.Expr:
    """What is quoted may hold quotes itself, so all from the first to the last goes."""
    spelled_by_python = r"""(?s)^([^"]*cannot read [\w.]+ )(?:['\[{].*|"[^"]*$)"""
    return (
        reasons.str.replace(spelled_by_python, f"${{1}}{WITHHELD}")
        .str.replace(r'(?s)".*"', WITHHELD)
        .str.replace(r"(?s)(`collect` writes it: ).*", f"${{1}}{WITHHELD}")
        .str.replace(r"\S+( is given twice)", f"{WITHHELD}${{1}}")
    )


def why_skipped(pseudonyms: Pseudonyms, reason: str) -> str:
    if reason.startswith(_REPEAT):
        return _REPEAT + file_name(pseudonyms, reason.removeprefix(_REPEAT))
    if reason.startswith(_DAMAGED):  # in a library's words, which may name an archive's member
        return _DAMAGED + WITHHELD + _READ_IN_PART * reason.endswith(_READ_IN_PART)
    shown: str = pl.select(unquoted(pl.lit(reason))).item()
    return shown
