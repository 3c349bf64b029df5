"""Load a session folder with radical.analytics. Prints the seconds, without the imports."""

import json
import os
import sys
import tempfile
import time


def offline(event, _):
    """radical.utils asks a public NTP server for the time whenever it profiles itself."""
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        raise OSError("the benchmark stays offline")


def main(folder):
    sys.addaudithook(offline)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # it writes logs where it runs
        os.environ |= {"RADICAL_BASE": scratch, "RADICAL_PROFILE": "FALSE"}
        import radical.analytics
        import radical.pilot.utils  # which it would import while it is being timed

        started = time.perf_counter()
        session = radical.analytics.Session(folder, "radical.pilot")  # only `create` caches
        seconds = time.perf_counter() - started
        print(json.dumps({"seconds": seconds, "tasks": len(session.get(etype="task"))}))


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
