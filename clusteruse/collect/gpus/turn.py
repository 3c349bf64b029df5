"""One nvidia-smi at a time. One that is stuck in the driver cannot be killed."""

import contextlib
import errno
import hashlib
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from clusteruse.collect.running import NoAnswerInTime


@contextlib.contextmanager
def turn(folder: Path, timeout: float) -> Iterator[list[int]]:
    """Descriptors for nvidia-smi to inherit. While it lives, no other run gets a turn.

    The lock is the name of an abstract socket, which takes no connections. Unlike a file in the
    shared folder, that belongs to this host alone and is never left behind.
    """
    name = hashlib.sha256(os.fsencode(os.path.realpath(folder))).hexdigest()[:32]
    deadline = time.monotonic() + timeout
    with contextlib.ExitStack() as stack:
        held = []
        # Where there are no such sockets, a poll without the guard is better than none.
        with contextlib.suppress(OSError):
            lock = stack.enter_context(socket.socket(socket.AF_UNIX))
            while not _claim(lock, f"\0clusteruse-gpus-{name}"):
                if time.monotonic() >= deadline:
                    raise NoAnswerInTime("nvidia-smi still hangs, so no other was started")
                time.sleep(0.05)
            held.append(lock.fileno())
        yield held


def _claim(lock: socket.socket, name: str) -> bool:
    try:
        lock.bind(name)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True
