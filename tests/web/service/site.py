"""A site's logs, the blocks of its docs, and plain requests to a test's own server."""

import base64
import http.client
import os
import re
import socket
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tests.support.browser import CLUSTERUSE, serving
from tests.support.needs import ROOT

PASSWORD = "correct hörse&battery"
DOCS = "".join((ROOT / page).read_text() for page in ("docs/site.md", "docs/reference/service.md"))


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", DOCS, re.DOTALL)


def recent(*pairs, age=2, minutes=5):
    """One line for each, in UTC, the last of them `age` minutes old."""
    last = datetime.now(UTC) - timedelta(minutes=age)
    times = [last - timedelta(minutes=minutes * n) for n in reversed(range(len(pairs)))]
    return [f"{time:%Y-%m-%dT%H:%M:%SZ}, {text}" for time, text in zip(times, pairs, strict=True)]


@contextmanager
def server(folder, *arguments, **variables):
    environment = os.environ | {"CLUSTERUSE_CACHE": str(folder / "cache")} | variables
    with serving([*CLUSTERUSE, *arguments], cwd=folder, env=environment) as url:
        yield url


def basic(password):
    return {"Authorization": f"Basic {base64.b64encode(f'anyone:{password}'.encode()).decode()}"}


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


def port_of(url):
    return int(url.rpartition(":")[2])


def ask(url, path, headers=(), *, body=None, source="127.0.0.1"):
    """Follows no redirect. `source` is the loopback address that the request comes from."""
    headers = list(headers.items() if isinstance(headers, dict) else headers)
    if path.endswith("/stream"):
        headers += [("Upgrade", "websocket"), ("Connection", "Upgrade")]
        headers += [("Sec-WebSocket-Version", "13"), ("Sec-WebSocket-Key", "A" * 22 + "==")]
    if body is not None:
        headers.append(("Content-Length", str(len(body))))
    link = http.client.HTTPConnection("127.0.0.1", port_of(url), 30, source_address=(source, 0))
    with closing(link):
        link.putrequest("GET" if body is None else "POST", path, skip_host="Host" in dict(headers))
        for name, value in headers:
            link.putheader(name, value)
        link.endheaders(body and body.encode())
        got = link.getresponse()
        return Answer(got.status, got.headers, got.read().decode(errors="replace"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
