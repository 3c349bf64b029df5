"""From an id, as any scheduler writes it, to the ids that the logs have for that job."""

import re

import polars as pl

from clusteruse.timeline.runs import Runs

_LONGEST = 200
# 123_4.batch, 123[4].pbs01, 123[].pbs01, 123.4, 123+1, 123_[5-9], slurm-123.out and Job <123>.
_ID = re.compile(
    r"(?:slurm-|job ?<?|#)?(?P<job>\d{1,18})"
    r"(?:(?P<mark>[_+.\[])(?P<task>\d{1,9})(?:\]|\b)|_?\[[^\]]*\])?>?(?:[.@]\S*)?",
    re.ASCII | re.IGNORECASE,
)
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?(?::([1-9]\d{0,8}))?")


def ids_of(runs: Runs, typed: str) -> tuple[str, list[str]]:
    """The job's id, and those of its runs. An array's id stands for its tasks."""
    text, id = typed.strip()[:_LONGEST].encode(errors="replace").decode(), pl.col("id")
    found = _ID.fullmatch(text)
    number = found["job"] if found else text
    near = runs.rows.select(id).filter(id.str.starts_with(number))
    ids = near.filter(id.str.contains(rf"^{pl.escape_regex(number)}($|[_\[.+])") | (id == text))
    ids_found = ids.unique().collect().to_series()
    if not found or not found["task"]:
        is_one_row = text != number and text in ids_found and not text.endswith("[]")
        return (text, [text]) if is_one_row else (number, ids_found.to_list() * bool(text))
    task = int(found["task"])
    if text in ids_found:
        return text, [text]
    mark = r"\+" if found["mark"] == "+" else r"[_\[.]"
    if found["mark"] == "." and number in ids_found:  # a step of Slurm's
        return number, [number]
    if len(same := ids_found.filter(ids_found.str.contains(rf"^\d+{mark}0*{task}(\]|$)"))):
        return same[0], same.to_list()
    folded = ids_found.filter(ids_found.str.contains("_[", literal=True))
    return f"{number}_{task}", [each for each in folded if _holds(each, task)]


def _holds(folded: str, task: int) -> bool:
    """Whether a row of tasks that have not started, as 123_[5-9,12-20:2%4], has this one."""
    ranges = _RANGE.findall(folded.partition("[")[2].partition("%")[0])
    return any(task in range(int(a), int(b or a) + 1, int(step or 1)) for a, b, step in ranges)
