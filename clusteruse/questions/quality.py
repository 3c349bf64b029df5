"""What reading the logs left out, in words."""

from typing import TYPE_CHECKING

from clusteruse.dataset import Dataset
from clusteruse.questions.figures import figures
from clusteruse.questions.series import Series
from clusteruse.questions.sources import series_names
from clusteruse.settings import clusters_named_in
from clusteruse.windows import Window
from clusteruse.words import count
from logparse.files.find import EMPTY, Skipped
from logparse.parse_report import unaccounted
from logparse.problems import REJECTED, WARNING

if TYPE_CHECKING:
    from clusteruse.questions.jobs.rebuilt import Rebuilt

_MANY_LINES, _LARGE_SHARE = 10, 0.02
_NAMED = 5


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


def losses(dataset: Dataset) -> list[str]:
    """What a reader of any figure should know, each with its first example."""
    found = []
    for kind, noun in ((REJECTED, "rejected line"), (WARNING, "warning")):
        if first := dataset.first(kind):
            found.append(f"{count(first[0], noun)} (see `clusteruse check`); first {first[1]}")
    if skipped := unread_files(dataset):
        example = f"{skipped[0].file}: {skipped[0].reason}"
        found.append(
            f"{count(len(skipped), 'file')} skipped (see `clusteruse check`); first {example}"
        )
    return found + doubts(dataset)


def doubts(dataset: Dataset) -> list[str]:
    """What may make every figure wrong."""
    found = [doubt for kind in dataset.tables.values() for doubt in kind.warnings]
    for counts in (kind.counts for kind in dataset.tables.values()):
        if unaccounted(counts):
            found.append(
                f"The lines do not add up: {balance(counts)}. That is a fault in clusteruse, "
                "and figures may be wrong."
            )
        lost = counts["conflicts"] + counts["rejected"]
        if lost >= _MANY_LINES and lost > _LARGE_SHARE * counts["lines"]:
            found.append(
                f"{lost / counts['lines']:.0%} of the lines are left out: {counts['rejected']:,} "
                f"rejected, and {counts['conflicts']:,} in conflict with another line."
            )
    return found + _unknown_clusters(dataset)


def _unknown_clusters(dataset: Dataset) -> list[str]:
    settings = dataset.settings
    if settings.is_named or not (named := clusters_named_in(settings)):
        return []
    held = {name.cluster for name in series_names(dataset)}
    unknown = named - held - set(dataset.jobs.spans if dataset.jobs else ()) - {settings.cluster}
    return [
        f"The settings name a cluster {name!r}, but the logs hold {', '.join(sorted(held))}."
        for name in sorted(filter(None, unknown))
        if held
    ]


def runaways(dataset: Dataset) -> list[str]:
    if dataset.jobs is None or not (ids := dataset.jobs.runaways["id"]).len():
        return []
    named = ", ".join(ids.head(_NAMED)) + (" and more" if len(ids) > _NAMED else "")
    return [
        f"{count(len(ids), 'likely runaway')}, with no end long past the time limit, "
        f"counted up to that limit only: {named}."
    ]


def caveats(series: "Series | Rebuilt", window: Window) -> list[str]:
    """What keeps a timeline that was rebuilt from accounting from giving sound percentages."""
    if isinstance(series, Series):
        return []
    if "cpu_total" not in series.capacity:
        return [
            "Accounting does not say how large the machine is. For percentages, give --cores, "
            "set capacity in clusteruse.toml, or collect snapshots."
        ]
    peak = figures(series, window, ["cpu_percent"]).max["cpu_percent"]
    if peak is None or peak <= 100 + 1e-6:
        return []
    return [
        f"Use reaches {peak:,.1f}% of capacity, and is shown as it is. The capacity may be too "
        "low, or jobs shared cores or were suspended."
    ]
