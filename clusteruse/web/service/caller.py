"""What a request says of its sender, and how much of that is believed."""

import base64
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from clusteruse.web.service.access import Access, address_of


def proxied_user(request: HTTPConnection, access: Access) -> str | None:
    if not access.user_header or not access.is_proxy(_peer(request)):
        return None
    # With two, the proxy has added its own to one that the client sent.
    names = request.headers.getlist(access.user_header)
    if len(names) != 1:
        return None
    return names[0].encode("latin-1").decode(errors="replace").strip() or None


def client_address(request: HTTPConnection, access: Access) -> str:
    """The nearest hop that is not one of our proxies. Any before it could be made up."""
    address = _peer(request)
    hops = ",".join(request.headers.getlist("x-forwarded-for")).split(",")
    while hops and access.is_proxy(address):
        address = hops.pop().strip() or address
    return address


def basic_password(request: HTTPConnection) -> bytes | None:
    """Under any user name."""
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(encoded).partition(b":")[2]
    return None


def is_https(request: HTTPConnection) -> bool:
    """Believed from anyone: it only makes the sender's own cookie stricter."""
    forwarded = request.headers.get("x-forwarded-proto", "").partition(",")[0]
    return "https" in (request.scope["scheme"], forwarded.strip().lower())


def names_this_machine(request: HTTPConnection) -> bool:
    """False for a name that another site could have pointed at 127.0.0.1 (DNS rebinding)."""
    try:
        name = urlsplit(f"//{request.headers.get('host', 'localhost')}").hostname or ""
    except ValueError:
        return False
    return address_of(name) is not None or f".{name.rstrip('.')}".endswith(".localhost")


def is_from_another_site(request: HTTPConnection) -> bool:
    """A browser sends its sign-in along with any site's form. Programs send neither header."""
    if site := request.headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _peer(request: HTTPConnection) -> str:
    """The other end of the socket: server.py keeps uvicorn from rewriting it."""
    return request.client.host if request.client else ""
