"""What reading the logs left out, in words."""

import re
from collections.abc import Collection, Iterable

from clusteruse.dataset import Dataset
from clusteruse.errors import InputError
from clusteruse.query import Query
from clusteruse.settings import clusters_named_in
from clusteruse.words import Aside, count, listed
from logparse.files.find import EMPTY, UNREADABLE, Skipped
from logparse.jobs.records import OWN
from logparse.parse_report import unaccounted
from logparse.problems import REJECTED, WARNING

_MANY_LINES, _LARGE_SHARE = 10, 0.02
_WITHHELD = "These figures may be incomplete. Staff can see why."
_EXAMPLE = re.compile(r", such as (?:.*,(?= seem to )|.*(?=: ))", re.DOTALL)


def balance(counts: dict[str, int]) -> str:
    missing = unaccounted(counts)
    return (
        f"{count(counts['lines'], 'line')} = {counts['kept']:,} kept"
        f" + {count(counts['duplicates'], 'duplicate')} + {count(counts['conflicts'], 'conflict')}"
        f" + {counts['rejected']:,} rejected"
    ) + (f" {'+' if missing > 0 else '-'} {abs(missing):,} unaccounted for" if missing else "")


def is_balanced(dataset: Dataset) -> bool:
    return not any(unaccounted(kind.counts) for kind in dataset.tables.values())


def kept_job_lines(dataset: Dataset) -> list[str]:
    """What became of the kept lines of accounting, if there are any."""
    if not dataset.jobs or not dataset.jobs.counts["kept"]:
        return []
    kept = dataset.jobs.kept_as
    return [
        f"The kept lines of accounting are {count(kept['runs'], 'run')}, "
        f"{count(kept['steps'], 'step')}, {kept['merged']:,} merged into a run and "
        f"{kept['informational']:,} informational."
    ]


def unread_files(dataset: Dataset) -> list[Skipped]:
    return [item for item in dataset.skipped if item.reason != EMPTY]


def whole(dataset: Dataset) -> Dataset:
    """Refuse data that lacks one of the named folders, since its figures would be wrong ones."""
    faults = [f"{item.root}: {item.fault}" for item in dataset.listings if item.fault]
    if faults and (dataset.has_gpus or not dataset.is_empty):
        raise InputError("; ".join(faults))
    return dataset


def losses(dataset: Dataset) -> list[str]:
    """What a reader of any figure should know, each with its first example."""
    notes = []
    for kind, noun in ((REJECTED, "rejected line"), (WARNING, "warning")):
        if first := dataset.first(kind):
            notes.append(f"{count(first[0], noun)} (see `clusteruse check`); first {first[1]}")
    if skipped := unread_files(dataset):
        example = f"{skipped[0].file}: {skipped[0].reason}"
        notes.append(
            f"{count(len(skipped), 'file')} skipped (see `clusteruse check`); first {example}"
        )
    return notes + warnings(dataset) + asides(dataset)


def asides(dataset: Dataset) -> list[str]:
    """Warnings about a few odd runs, which raise no banner."""
    return [Aside(each) for kind in dataset.tables.values() for each in kind.asides]


def without_example(warning: str) -> str:
    """For a reader to whom a job's id says nothing."""
    return _EXAMPLE.sub("", warning)


def findings(dataset: Dataset) -> str:
    """The counts of all that Data quality lists."""
    counts, lines = dataset.counts, dataset.first(WARNING)
    said = [f"{counts['rejected']:,} rejected", f"{counts['conflicts']:,} conflicting"]
    if warned := (lines[0] if lines else 0) + len(warnings(dataset) + asides(dataset)):
        said.append(count(warned, "warning"))
    if unread := unread_files(dataset):
        said.append(f"{count(len(unread), 'file')} skipped")
    return ", ".join(said)


def warnings(dataset: Dataset) -> list[str]:
    """Warnings about the logs as a whole, which may make every figure wrong."""
    notes = [each for kind in dataset.tables.values() for each in kind.warnings]
    notes += [_WITHHELD] * dataset.has_withheld_faults
    notes += [f"An edit is not in use: {fault}." for fault in dataset.refused]
    for counts in (kind.counts for kind in dataset.tables.values()):
        if unaccounted(counts):
            notes.append(
                f"The lines do not add up: {balance(counts)}. That is a fault in clusteruse, "
                "and figures may be wrong."
            )
        lost = counts["conflicts"] + counts["rejected"]
        if lost >= _MANY_LINES and lost > _LARGE_SHARE * counts["lines"]:
            notes.append(
                f"{lost / counts['lines']:.0%} of the lines are left out: {counts['rejected']:,} "
                f"rejected, and {counts['conflicts']:,} in conflict with another line."
            )
    if dataset.jobs and dataset.accounted:
        notes += unmatched_fields(dataset.settings.fields, dataset.jobs.recorded)
    return notes + _unknown_clusters(dataset)


def unmatched_fields(fields: Iterable[tuple[str, str]], recorded: Collection[str]) -> list[str]:
    """Warn of each key that no record has. `recorded` names the columns that have a value."""
    return [
        f"[fields] takes {field} from {key!r}, for which no job has a value. Is it spelled so?"
        for field, key in fields
        if OWN + field not in recorded
    ]


def _unknown_clusters(dataset: Dataset) -> list[str]:
    settings = dataset.settings
    if settings.is_named or not (named := clusters_named_in(settings)):
        return []
    held = {name.cluster for name in dataset.series}
    unknown = named - held - set(dataset.jobs.spans if dataset.jobs else ()) - {settings.cluster}
    return [
        f"The settings name a cluster {name!r}, but the logs hold {listed(sorted(held))}."
        for name in sorted(filter(None, unknown))
        if held
    ]


def unreadable(dataset: Dataset) -> list[str]:
    """Name the paths and files that could not be read, or have gone."""
    notes = [
        f"{root} has gone, or is empty. This is the last data read from it."
        for root in dataset.vanished
    ]
    notes += [f"{each.root} is left out: {each.fault}." for each in dataset.listings if each.fault]
    if files := [item for item in dataset.skipped if item.reason.startswith(UNREADABLE)]:
        more = f" (and {len(files) - 1:,} more)" if files[1:] else ""
        notes.append(f"{files[0].file}{more} is left out. It {files[0].reason}.")
    return notes


def files_outside(dataset: Dataset, query: Query) -> set[str]:
    """The files that have rows, but none in the query's window."""
    name = dataset.choose(query.cluster, query.queue)
    timeline = dataset.timeline(name, query.source)
    window, samples = query.window_in(timeline), dataset.snapshots.samples
    inside = timeline.snapshots.taken_in(window) if timeline.snapshots else samples.clear()
    kinds = [(dataset.snapshots.files, samples.lazy(), inside.lazy())]
    if dataset.jobs and name.cluster in dataset.accounted:
        kinds.append(
            (dataset.jobs.files, dataset.jobs.runs, dataset.runs(name.cluster).within(window))
        )
    outside = set()
    for names, *frames in kinds:
        anywhere, within = (set(f.select("file").unique().collect()["file"]) for f in frames)
        outside |= {names[file] for file in anywhere - within}
    return outside
