"""Many viewers on loopback, switching periods while lines arrive.

Each speaks Streamlit's websocket protocol, as a browser does, so that the machine's time goes
to the server and not to twenty copies of Chromium.
"""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from benchmarks.commands import CLUSTERUSE, growing
from clusteruse.windows import PERIODS
from tests.support.browser import serving


class Soak(NamedTuple):
    views: int
    errors: int
    median_seconds: float
    newest_seen: int  # how many different newest samples the viewers were shown
    alone: float  # megabytes, with one viewer
    thirds: list[float]  # the median megabytes in each third of the run


def connected(url):
    address = url.replace("http", "ws", 1) + "/_stcore/stream"
    return connect(address, subprotocols=["streamlit"], max_size=None, proxy=None)


def view(socket, query):
    """Whether the page came whole, and its line on the newest sample or record."""
    request = BackMsg()
    request.rerun_script.query_string = query
    socket.send(request.SerializeToString())
    kinds, newest = [], None
    while True:
        message = ForwardMsg.FromString(socket.recv(timeout=120))
        element = message.delta.new_element
        kinds.append(element.WhichOneof("type"))
        if element.markdown.body.startswith("Newest "):
            newest = element.markdown.body
        if message.WhichOneof("type") == "script_finished":
            if message.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
                return kinds.count("metric") >= 6 and "exception" not in kinds, newest
            kinds.clear()


def timed(url, query):
    """Seconds until a new viewer has the whole page."""
    with connected(url) as socket:
        started = time.perf_counter()
        if not view(socket, query)[0]:
            raise SystemExit(f"the page at ?{query} is not whole")
        return time.perf_counter() - started


def megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6


def by_thirds(memory):
    third = len(memory) // 3
    return [statistics.median(memory[n * third : (n + 1) * third]) for n in range(3)]


def is_level(thirds):
    return thirds[2] < 1.05 * thirds[1]


def soak(folder, viewers, seconds):
    with serving([CLUSTERUSE, "serve", folder]) as url, growing(folder) as append:
        with connected(url) as socket:
            for period in PERIODS:
                view(socket, f"period={period}")
            alone = megabytes(url.pid)
        end = time.monotonic() + seconds

        def browse(seed):
            rng, seen = random.Random(seed), []
            with connected(url) as socket:
                while time.monotonic() < end:
                    time.sleep(rng.uniform(1, 7))
                    query, started = f"period={rng.choice(list(PERIODS))}", time.monotonic()
                    seen.append((*view(socket, query), time.monotonic() - started))
            return seen

        with ThreadPoolExecutor(viewers) as pool:
            browsing, memory = pool.map(browse, range(viewers)), []
            while time.monotonic() < end:
                time.sleep(1)
                memory.append(megabytes(url.pid))
                if len(memory) % 5 == 0:
                    append()
            whole, newest, took = zip(*(each for seen in browsing for each in seen), strict=True)
    thirds = by_thirds(memory)
    return Soak(
        len(whole), whole.count(False), statistics.median(took), len(set(newest)), alone, thirds
    )
