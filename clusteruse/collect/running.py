"""Run a command of the scheduler or the GPU driver, and never wait for it beyond a deadline."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence

from clusteruse.collect.records import SchedulerError
from clusteruse.collect.stopping import stop_postponed


class NoAnswerInTime(SchedulerError):
    """The deadline passed, so there is no time left for another command either."""


def output_of(
    command: Sequence[str],
    env: Mapping[str, str],
    deadline: float,
    inherited: Sequence[int] = (),
    complete: str | None = None,
) -> str:
    """What the command prints. `deadline` is on the clock of `time.monotonic`.

    Output that holds `complete` is an answer whatever the exit code, and stderr follows it.
    """
    process = None
    try:
        # Stopped inside Popen, we would not know which process to kill.
        with stop_postponed():
            process = _start(command, env, inherited)
        output, complaint = process.communicate(timeout=max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired as error:
        raise NoAnswerInTime(f"{command[0]} timed out and was killed (see --timeout)") from error
    finally:
        if process and process.returncode is None:
            _kill_group(process)
    if complete and complete.encode() in output:
        return b"\n".join([output, complaint]).decode(errors="replace")
    if code := process.returncode:
        ending = f"exited with {code}" if code > 0 else f"was ended by signal {-code}"
        # squeue goes on after a field that it lacks, so that is never why it failed.
        complaint = re.sub(rb".*Invalid job format specification: Exclusive\n", b"", complaint)
        said = " ".join((complaint or output).decode(errors="replace").split())[:300]
        raise SchedulerError(f"{command[0]} {ending}" + (f": {said}" if said else ""))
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


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    for pipe in filter(None, (process.stdout, process.stderr)):
        pipe.close()
    # A process stuck on a dead file system outlives even SIGKILL.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(2)
