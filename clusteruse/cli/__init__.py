"""The `clusteruse` command. Each subcommand is a module here with a `command` attribute."""

import gc
import importlib
import os
import sys
from typing import NoReturn

import click

from clusteruse import __version__
from clusteruse.cli.memory import tune_allocators
from clusteruse.errors import InputError

_READING = ("summary", "capacity", "jobs", "gpus", "report", "status", "export", "check")
COMMANDS = ("serve", "demo", *_READING, "pilots", "ranks", "collect", "roster", "cache")
_UNKNOWN, _LONGEST_PLUGIN_TEXT = 3, 400


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="clusteruse")
def cli() -> None:
    """See how full an HPC cluster is and has been, straight from its logs."""


def run(arguments: list[str] | None = None) -> int:
    """Run one command and return its exit code. Every fault ends as one line."""
    is_plugin = (sys.argv[1:] if arguments is None else arguments)[:1] == ["status"]
    fail = _fail_as_plugin if is_plugin else _fail
    try:
        code = cli.main(arguments, prog_name="clusteruse", standalone_mode=False)
        sys.stdout.flush()
        return code if isinstance(code, int) else 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except click.ClickException as error:
        return fail(error.format_message(), error.exit_code)
    except InputError as error:
        return fail(str(error), 2)
    except (click.Abort, KeyboardInterrupt):
        return fail("interrupted", 130) if is_plugin else 130
    except OSError as error:
        if "Broken pipe" in str(error):  # as under `| head`; Polars raises it without an errno
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        return fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except BaseException as error:  # a panic in Polars is no Exception
        if isinstance(error, SystemExit) or os.environ.get("CLUSTERUSE_DEBUG"):
            raise
        return fail(f"internal error: {error!r}. CLUSTERUSE_DEBUG=1 shows where.", 70)


def printable(text: str) -> str:
    """Text from a log, with the characters that could steer a terminal spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def plugin_text(text: str) -> str:
    """For a Nagios line, where | begins the performance data and ; ends a passive check's text."""
    text = printable(text).replace("|", "/").replace(";", ",")
    return text if len(text) <= _LONGEST_PLUGIN_TEXT else f"{text[:_LONGEST_PLUGIN_TEXT]}..."


def warn(message: str) -> None:
    click.echo(f"clusteruse: {printable(message)}", err=True)


def _fail(message: str, code: int) -> int:
    warn(message)
    return code


def _fail_as_plugin(message: str, code: int) -> int:
    """Nagios reads stdout alone, and would take the usual 2 for CRITICAL."""
    click.echo(f"CLUSTERUSE UNKNOWN - {plugin_text(message)}")
    return _UNKNOWN


def main() -> NoReturn:
    tune_allocators()
    if len(sys.argv) < 2 or sys.argv[1] not in _READING:
        sys.exit(run())
    # These last under a second, of which collecting and tearing down objects would be a tenth.
    gc.disable()
    code = run()
    sys.stderr.flush()
    os._exit(code)
