"""The `clusteruse` command. Each subcommand is a module here with a `command` attribute."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from clusteruse import __version__
from clusteruse.cli import ulimits
from clusteruse.cli.saving import replace_streams
from clusteruse.collect.stopping import Stopped
from clusteruse.errors import InputError
from clusteruse.words import printable

_READING = ("summary", "capacity", "jobs", "query", "gpus", "report", "status", "export", "check")
# Those between the first and the last are the sections of the page's navigation.
GROUPS = {
    "Start": ("serve", "init", "demo"),
    "Overview": ("summary", "status", "report", "export"),
    "Capacity": ("capacity", "nodes", "plan"),
    "Jobs": ("jobs", "job", "charges", "notices"),
    "Explore": ("query",),
    "GPUs": ("gpus", "roster"),
    "Profiles": ("pilots", "ranks"),
    "Logs": ("collect", "check", "cache"),
}
COMMANDS = tuple(name for names in GROUPS.values() for name in names)
_WITH_POLARS = set(COMMANDS) - {"collect", "init", "roster"}
_UNKNOWN, _INTERNAL, _SIGNALLED = 3, 70, 128  # a signal's number is added to the last
_MAX_PLUGIN_TEXT = 400


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, names in GROUPS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            limit = formatter.width - 6 - width
            rows = [(f"{each.name:<{width}}", each.get_short_help_str(limit)) for each in commands]
            with formatter.section(title):
                formatter.write_dl(rows)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _broken_pipe_passed_on():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _broken_pipe_passed_on():
            return super().invoke(ctx)


@contextmanager
def _broken_pipe_passed_on() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError as error:
        error.errno = None  # or Click would exit with 1, which means something else here
        raise


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="clusteruse")
def cli() -> None:
    """See how full an HPC cluster is and has been, straight from its logs."""


def run(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit code. Every error ends as one line."""
    words = sys.argv[1:] if arguments is None else arguments
    return _guarded(words, lambda: _invoke(words))


def _invoke(words: list[str]) -> int:
    try:
        code = cli.main(words, prog_name="clusteruse", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        code = 0
    sys.stdout.flush()
    return code if isinstance(code, int) else 0


def _guarded(words: list[str], work: Callable[[], int]) -> int:
    try:
        return work()
    except SystemExit:
        raise
    except BaseException as error:  # a panic in Polars is no Exception
        message, code = _explain(error)
        if code == _INTERNAL and os.environ.get("CLUSTERUSE_DEBUG"):
            raise
    if words[:1] != ["status"]:
        if code < _SIGNALLED:
            warn(message)
        return code
    try:  # Nagios reads stdout alone, and would take the usual 2 for CRITICAL
        click.echo(f"CLUSTERUSE UNKNOWN - {plugin_text(message)}")
    except OSError:
        warn(message)
    return _UNKNOWN


def _explain(error: BaseException) -> tuple[str, int]:
    """The message and the exit code for an error."""
    if isinstance(error, click.ClickException):
        return error.format_message(), error.exit_code
    if isinstance(error, InputError):
        return str(error), 2
    if isinstance(error, click.Abort | KeyboardInterrupt):
        return "interrupted", _SIGNALLED + signal.SIGINT
    if isinstance(error, Stopped):
        return "interrupted", _SIGNALLED + error.signal_number
    if isinstance(error, UnicodeEncodeError) and error.encoding != "utf-8":  # as in a path
        return f"this locale cannot spell {error.object[:200]!r}; set LC_ALL=C.UTF-8", 2
    if shortage := ulimits.shortage(error):
        return shortage, 2
    if isinstance(error, OSError):
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return message, _SIGNALLED + signal.SIGPIPE if isinstance(error, BrokenPipeError) else 2
    return f"internal error: {error!r}. CLUSTERUSE_DEBUG=1 shows where.", _INTERNAL


def plugin_text(text: str) -> str:
    """Make text fit a Nagios line, where | begins the performance data and ; ends the text."""
    text = printable(text).replace("|", "/").replace(";", ",")
    return text if len(text) <= _MAX_PLUGIN_TEXT else f"{text[:_MAX_PLUGIN_TEXT]}..."


def warn(message: str) -> None:
    click.echo(f"clusteruse: {printable(message)}", err=True)


def main() -> NoReturn:
    """Run the command as a process of its own, within the limits of the machine."""
    words = sys.argv[1:]
    name = words[0] if words else ""
    serves = name in ("serve", "demo")
    needs_polars = name in _WITH_POLARS and not {"-h", "--help"} & set(words)
    # A full disk under a server's log must not end the service.
    outputs = replace_streams(stop_on_error=not serves)

    def work() -> int:
        if needs_polars:
            ulimits.fit_threads()
        code = _invoke(words)
        for output in outputs if code == 0 and not serves else ():
            if error := output.finish():  # a figure whose warning was lost is no success
                raise error
        return code

    def start() -> int:
        if name not in ("collect", "init"):  # which have no threads, and cron starts one often
            ulimits.tune_allocators()
        if needs_polars and not serves:
            return ulimits.supervise(lambda: _guarded(words, work))
        return work()

    if name not in _READING:
        sys.exit(_guarded(words, start))
    # These last under a second, of which collecting and tearing down objects would be a tenth.
    gc.disable()
    os._exit(_guarded(words, start))
