"""How complete the logs behind the report are, in words."""

import os
from collections.abc import Iterator
from datetime import timedelta

from clusteruse.dataset import Dataset
from clusteruse.questions.jobs.rebuilt import Rebuilt
from clusteruse.questions.jobs.runs import Runs
from clusteruse.questions.quality import doubts, unread_files
from clusteruse.questions.series import Series
from clusteruse.render.report import words
from clusteruse.render.report.facts import Facts
from clusteruse.words import count


def is_synthetic(dataset: Dataset) -> bool:
    """Told from the files, so that the demo's say so wherever they are read."""
    paths = (found.path for listing in dataset.listings for found in listing.files)
    return any(os.path.basename(path).startswith("synthetic-") for path in paths)


def coverage(
    dataset: Dataset, series: Series | Rebuilt, runs: Runs | None, now: Facts
) -> list[str]:
    paragraphs = [
        list(_samples(series, now)) if isinstance(series, Series) else [],
        list(_records(runs, now)) if runs else [],
        list(_lines(dataset)),
    ]
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def _extent(data: Series | Runs) -> str:
    first, newest = (words.day(data.clock.wall(time)) for time in (data.first, data.newest))
    return f"are all from {first}" if first == newest else f"run from {first} to {newest}"


def _samples(series: Series, now: Facts) -> Iterator[str]:
    use = now.use
    yield f"Readings of the cluster’s state {_extent(series)}."
    if not use.measured:
        yield f"None in {now.period.phrase} gives both the cores in use and the cores installed."
        return
    yield (
        f"{words.capital(now.period.phrase)} has {count(use.measured, 'usable reading')}, covering "
        f"{words.percent(use.coverage_percent)} of the time."
    )
    if now.capacity and (hours := now.capacity.hours_without_data) >= 1 / 60:
        missing = words.length(timedelta(hours=hours))
        yield f"Time without data, {missing} in all, is left out and not counted as idle."
    if use.above_100:
        yield f"Readings above 100% ({use.above_100:,}) are counted as logged."


def _records(runs: Runs, now: Facts) -> Iterator[str]:
    yield f"Job records {_extent(runs)}."
    if now.accounting is None:
        yield f"They do not reach {now.period.phrase}."
        return
    if running := now.accounting.totals["running_core_hours"]:
        yield (
            f"Jobs that had not finished by then used {words.roughly(running)} core-hours in "
            f"{now.period.phrase}, which the figures for finished jobs leave out."
        )
    elif runs.newest < now.period.window.end + timedelta(days=1):
        yield "Jobs that were still running then may be missing, so the last days may read low."
    if now.sampled:
        yield "Readings and job records are kept separately, so their core-hours can differ."
    else:
        yield "Job records do not show downtime, so availability and outages cannot be reported."
    if runaways := runs.within(now.period.window).filter("runaway").select("id").collect().height:
        yield (
            f"Jobs with no end on record long after their time limit ({runaways:,}) are counted up "
            "to that limit."
        )


def _lines(dataset: Dataset) -> Iterator[str]:
    counts = dataset.counts
    aside = [
        f"{counts[key]:,} {why}"
        for key, why in (
            ("duplicates", "repeated another"),
            ("conflicts", "contradicted another"),
            ("rejected", "could not be read"),
        )
        if counts[key]
    ]
    whole = f"The logs hold {count(counts['lines'], 'line')} in all"
    yield f"{whole}; {words.joined(aside)}, and these are left out." if aside else f"{whole}."
    if unread := unread_files(dataset):
        yield f"{words.capital(words.counted(len(unread), 'file'))} could not be read in full."
    yield from doubts(dataset)
