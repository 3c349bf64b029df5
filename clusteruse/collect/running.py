"""What every kind of collection needs: commands with a deadline, a timetable and an outcome."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from clusteruse.collect.stopping import pause, stop_postponed

_STOP_CHECK_SECONDS = 0.5


class SchedulerError(Exception):
    """A command gave no answer that can be counted. The message says why."""


class CommandTimeout(SchedulerError):
    """The deadline passed, so there is no time left for another command either."""


@dataclass
class Outcome:
    """The printed line and the warnings of one sample, poll or pull."""

    line: str = ""
    failed: bool = False
    messages: list[str] = field(default_factory=list)


def excerpt(text: str) -> str:
    """Quote enough of a command's output for the user to find it again."""
    return repr(text if len(text) <= 80 else text[:80] + "...")


def environment(without: tuple[str, ...], **variables: str) -> dict[str, str]:
    """Our environment plus `variables`, less those whose names start with one of `without`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(without)}
    return inherited | variables


def run_command(
    command: Sequence[str],
    env: Mapping[str, str],
    deadline: float,
    inherited: Sequence[int] = (),
    complete: str | None = None,
) -> str:
    """Run a command and return its output. `deadline` is on the clock of `time.monotonic`.

    Output that holds `complete` is an answer whatever the exit code, and stderr follows it.
    """
    process = None
    try:
        # Stopped inside Popen, we would not know which process to kill.
        with stop_postponed():
            process = _start(command, env, inherited)
        output, stderr = _communicate(process, deadline)
    except subprocess.TimeoutExpired as error:
        raise CommandTimeout(f"{command[0]} timed out and was killed (see --timeout)") from error
    finally:
        if process and process.returncode is None:
            _kill_group(process)
    if complete and complete.encode() in output:
        return b"\n".join([output, stderr]).decode(errors="replace")
    if code := process.returncode:
        ending = f"exited with {code}" if code > 0 else f"was ended by signal {-code}"
        # squeue goes on after a field that it lacks, so that is never why it failed.
        stderr = re.sub(rb".*Invalid job format specification: Exclusive\n", b"", stderr)
        message = " ".join((stderr or output).decode(errors="replace").split())[:300]
        raise SchedulerError(f"{command[0]} {ending}" + (f": {message}" if message else ""))
    return output.decode(errors="replace")


def _start(
    command: Sequence[str], env: Mapping[str, str], inherited: Sequence[int]
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=inherited,
            start_new_session=True,  # its own process group: a wrapper script's children die too
        )
    except FileNotFoundError as error:
        raise SchedulerError(f"{command[0]} is not on PATH") from error
    except OSError as error:
        raise SchedulerError(f"{command[0]} cannot be run: {error.strerror}") from error


def _communicate(process: subprocess.Popen[bytes], deadline: float) -> tuple[bytes, bytes]:
    while (left := deadline - time.monotonic()) > _STOP_CHECK_SECONDS:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_STOP_CHECK_SECONDS)
        pause(0)
    return process.communicate(timeout=max(left, 0))


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    for pipe in filter(None, (process.stdout, process.stderr)):
        pipe.close()
    # A process stuck on a dead file system outlives even SIGKILL.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(2)


def sample_times(every: int, zone: tzinfo | None) -> Iterator[datetime]:
    """Yield now, then each multiple of `every` seconds on the wall clock that is not missed."""
    while True:
        yield datetime.fromtimestamp(time.time(), zone)
        due = _next_multiple(time.time(), every, zone)
        while (now := time.time()) < due:
            # Sleep briefly and look again, in case the clock is set back.
            due = min(due, _next_multiple(now, every, zone))
            pause(min(due - now, 10))


def _next_multiple(now: float, every: int, zone: tzinfo | None) -> int:
    offset = datetime.fromtimestamp(now, zone).astimezone(zone).utcoffset()
    wall = int(now) + (int(offset.total_seconds()) if offset else 0)
    return int(now) + every - wall % every
