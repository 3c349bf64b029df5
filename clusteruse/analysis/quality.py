"""What reading the logs left out, in words."""

from clusteruse.store import Dataset, count
from logparse.find import EMPTY, Skipped
from logparse.problems import REJECTED, WARNING

_MANY_LINES, _LARGE_SHARE = 10, 0.02


def accounting(dataset: Dataset) -> str:
    counts = dataset.snapshots.counts
    return (
        f"{count(counts['lines'], 'line')} = {counts['kept']:,} kept"
        f" + {count(counts['duplicates'], 'duplicate')} + {count(counts['conflicts'], 'conflict')}"
        f" + {counts['rejected']:,} rejected"
    )


def unread_files(dataset: Dataset) -> list[Skipped]:
    return [item for item in dataset.skipped if item.reason != EMPTY]


def losses(dataset: Dataset) -> list[str]:
    """What a reader of any figure should know, each with its first example."""
    snapshots, found = dataset.snapshots, []
    for kind, noun in ((REJECTED, "rejected line"), (WARNING, "warning")):
        if first := snapshots.first(kind):
            found.append(f"{count(first[0], noun)} (see `clusteruse check`); first {first[1]}")
    if skipped := unread_files(dataset):
        example = f"{skipped[0].file}: {skipped[0].reason}"
        found.append(
            f"{count(len(skipped), 'file')} skipped (see `clusteruse check`); first {example}"
        )
    return found + doubts(dataset)


def doubts(dataset: Dataset) -> list[str]:
    """What may make every figure wrong."""
    counts, found = dataset.snapshots.counts, list(dataset.snapshots.doubts)
    lost = counts["conflicts"] + counts["rejected"]
    if lost >= _MANY_LINES and lost > _LARGE_SHARE * counts["lines"]:
        found.append(
            f"{lost / counts['lines']:.0%} of the lines are left out: {counts['rejected']:,} "
            f"rejected, and {counts['conflicts']:,} in conflict with a later line of the same time."
        )
    return found
