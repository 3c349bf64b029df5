import click

from clusteruse.settings import cache_folder
from clusteruse.words import printable


@click.group("cache")
def command() -> None:
    """Show or clear the cache of parsed logs."""


@command.command()
def info() -> None:
    """Say where the cache is and what it holds."""
    from clusteruse.site import cache

    held = cache.describe(cache_folder())
    click.echo(f"{cache_folder()}: {_megabytes(sum(item.size for item in held))}")
    for paths, files, size in held:
        named = ", ".join(paths) or "(unreadable)"
        click.echo(printable(f"  {named}: {files:,} files, {_megabytes(size)}"))


@command.command()
def clear() -> None:
    """Delete the cache. The logs are not touched."""
    from clusteruse.site import cache

    size = sum(item.size for item in cache.describe(cache_folder()))
    cache.clear(cache_folder())
    click.echo(f"Removed {_megabytes(size)} from {cache_folder()}")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
