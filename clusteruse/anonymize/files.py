"""The names of files that are read apart from the store."""

from collections.abc import Callable

from clusteruse.settings import Settings


def file_names(settings: Settings) -> Callable[[str], str]:
    """How to show them."""
    if not settings.anonymize:
        return str
    from clusteruse.anonymize.mask import Mask

    return Mask(settings).file_name
