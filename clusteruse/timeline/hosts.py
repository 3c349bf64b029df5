"""Which nodes runs were on. Host lists are expanded a bounded number of names at a time."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from clusteruse.errors import InputError
from clusteruse.timeline.runs import Runs
from clusteruse.windows import EPOCH, TICK, Window, micros
from logparse.events.hostlist import HOSTS, MOST_HOSTS

_RUNS_AT_ONCE, _SAMPLED = 150_000, 1000
_NAMES_AT_ONCE = 400_000
_MOST_AT_ONE_TIME = 10_000_000
_LIST, _HOSTS, _NODE, _SIZE = map(pl.col, ("list", "hosts", "node", "size"))
_SINCE, _UNTIL = pl.col("since"), pl.col("until")
_IS_ONE_NAME = ~_HOSTS.str.contains(r"[\s,\[\]]")
_BOUNDS = pl.col("range").str.split_exact("-", 1).struct
_FIRST = _BOUNDS[0].cast(pl.Int64)
_LAST = _BOUNDS[1].cast(pl.Int64).fill_null(_FIRST)


class Slice(NamedTuple):
    """The runs of a stretch of time, as `Runs.within` gives them but cut to it, and their nodes."""

    runs: pl.DataFrame  # with the number of each one's host `list`, and the `size` of that
    nodes: pl.DataFrame  # `list` and `node`


def slices(runs: Runs, window: Window, columns: Sequence[str]) -> Iterator[Slice]:
    """A window in order, with these columns. Runs without a readable host list are left out."""
    runs = runs.where(_HOSTS.is_not_null())
    sample = runs.within(window).select(_SINCE.gather_every(_SAMPLED)).collect().to_series()
    cuts = _cuts(sample.to_frame().with_columns(size=_SAMPLED), _RUNS_AT_ONCE)
    for start, end in _between(cuts, *map(micros, window.ends)):
        rows = runs.within(Window(EPOCH + start * TICK, EPOCH + end * TICK))
        read = rows.select("hosts", "since", "until", "ended", *columns).collect()
        lists = _sized(read["hosts"])
        read = read.join(lists, on="hosts", maintain_order="left").drop("hosts")
        for first, last in _between(_cuts(read, _NAMES_AT_ONCE), start, end):
            own = read.filter(last > _SINCE, first < _UNTIL).with_columns(
                pl.col("since", "until").clip(first, last),
                ended=pl.col("ended") & (last >= _UNTIL),
                micros=_UNTIL - _SINCE,  # as long as it was before the cut
            )
            if own["size"].sum() > _MOST_AT_ONE_TIME:
                raise InputError(
                    f"the jobs of one moment list over {_MOST_AT_ONE_TIME:,} nodes between them"
                )
            if own.height:
                yield Slice(own, _expanded(lists.join(own, on="list", how="semi")))


def members(hosts: pl.Series) -> Iterator[pl.DataFrame]:
    """Each distinct list of `hosts` beside each `node` in it, in its own order, in batches."""
    lists = _sized(hosts)
    batches = lists.with_columns(batch=_SIZE.cum_sum() // _NAMES_AT_ONCE).partition_by("batch")
    for batch in batches or [lists]:
        named = _expanded(batch).join(batch, on="list", maintain_order="left")
        yield named.select("hosts", "node")


def nodes_in(runs: Runs, window: Window, among: Sequence[str] | None = None) -> pl.DataFrame:
    """The nodes that a window's runs were on, as a column `node`.

    With `among`, only those names, in any case, and each beside every list of `hosts` that has it.
    """
    if among is not None:
        # A list spells out at least what comes before a name's first digit.
        stems = pl.Series(among, dtype=pl.String).str.extract("^([^0-9]*)").unique()
        runs = runs.where(_HOSTS.str.contains_any(stems.to_list(), ascii_case_insensitive=True))
    wanted = _NODE.str.to_lowercase().is_in([name.lower() for name in among or ()])
    found = [next(members(pl.Series(dtype=pl.String)))]
    for partition in runs.touching(*map(micros, window.ends)):
        lists = runs.only([partition]).within(window).select(_HOSTS.unique()).collect()
        for batch in members(lists.to_series()):
            found.append(batch.unique("node") if among is None else batch.filter(wanted))
    return pl.concat(found).select("node").unique() if among is None else pl.concat(found).unique()


def _cuts(rows: pl.DataFrame, most: int) -> list[int]:
    """Times that split rows by their `since` into equal parts, with a `size` of at most this."""
    total = int(rows["size"].sum())
    if (parts := math.ceil(total / most)) < 2:
        return []
    rows = rows.select("since", "size").sort("since")
    shares = pl.Series([total * part // parts for part in range(1, parts)])
    return rows["since"].gather(rows["size"].cum_sum().search_sorted(shares)).to_list()


def _between(cuts: list[int], start: int, end: int) -> Iterator[tuple[int, int]]:
    return pairwise([start, *sorted({cut for cut in cuts if start < cut < end}), end])


def _sized(hosts: pl.Series) -> pl.DataFrame:
    """Number each distinct readable list of `hosts`, and count its names without making them."""
    lists = hosts.drop_nulls().unique(maintain_order=True).to_frame("hosts").with_row_index("list")
    patterns = (
        lists.lazy()
        .filter(~_IS_ONE_NAME, _HOSTS.str.contains(f"^{HOSTS}(?:,{HOSTS})*$"))
        .select("list", pattern=_HOSTS.str.extract_all(HOSTS))
        .explode("pattern")
        .with_row_index("part")
    )
    folded = (
        patterns.select("part", bracket=pl.col("pattern").str.extract_all(r"\[[^\]]*\]"))
        .explode("bracket")
        .drop_nulls()
        .with_row_index("place")
        .with_columns(range=pl.col("bracket").str.strip_chars("[]").str.split(","))
        .explode("range")
        .with_columns(size=pl.when(_LAST >= _FIRST).then(_LAST - _FIRST + 1.0).otherwise(math.inf))
        .group_by("part", "place")
        .agg(_SIZE.sum())
        .group_by("part")
        .agg(_SIZE.product())
    )
    sizes = patterns.join(folded, on="part", how="left").group_by("list")
    counted = sizes.agg(_SIZE.fill_null(1).sum()).collect()
    return (
        lists.join(counted, on="list", how="left", maintain_order="left")
        .with_columns(size=pl.when(_IS_ONE_NAME).then(1).otherwise(_SIZE))
        .filter(_SIZE <= MOST_HOSTS)
        .with_columns(_SIZE.cast(pl.Int64))
    )


def _expanded(lists: pl.DataFrame) -> pl.DataFrame:
    """`list` and `node` for what `_sized` gave. Each round opens one bracket of every pattern."""
    names = lists.filter(~_IS_ONE_NAME).select("list", node=_HOSTS.str.extract_all(HOSTS))
    names = names.explode("node")
    parts = _NODE.str.extract_groups(r"^(?<head>[^\[]*)(?:\[(?<range>[^\]]*)\](?<tail>.*))?$")
    digits = pl.col("number").cast(pl.String).str.zfill(pl.col("width"))
    while names["node"].str.contains("[", literal=True).any():
        names = (
            names.lazy()
            .select("list", parts.struct.unnest())
            .with_columns(pl.col("range").str.split(","))
            .explode("range")
            .with_columns(number=pl.int_ranges(_FIRST, _LAST + 1), width=_BOUNDS[0].str.len_bytes())
            .explode("number")
            .select("list", node=pl.concat_str("head", digits, "tail", ignore_nulls=True))
            .collect()
        )
    single = lists.filter(_IS_ONE_NAME).select("list", node="hosts")
    return pl.concat([single, names.unique(maintain_order=True)])
