"""Take turns with other collectors."""

import errno
import fcntl
import time

_NO_LOCKS_HERE = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def lock(descriptor: int, timeout: float) -> None:
    """Hold the file's lock until it is closed. Raises OSError after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise OSError(errno.EAGAIN, "another process keeps it locked") from None
            time.sleep(0.02)
        except OSError as error:
            if error.errno in _NO_LOCKS_HERE:
                return  # as on Lustre mounted without flock; one write, or one rename, must do
            raise
