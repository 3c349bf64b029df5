"""Who may come in: the sign-in settings, and what is believed of a request's sender."""

import base64
import hashlib
import hmac
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from starlette.requests import HTTPConnection

from clusteruse.errors import InputError
from clusteruse.settings import Settings, SignIn

PASSWORD_VARIABLE = "CLUSTERUSE_PASSWORD"
MAX_PASSWORD_BYTES = 1024
# How the gate tells the page to offer Sign out. It grants nothing, so a forged one does no harm.
SESSION_HEADER = "x-clusteruse-session"
# How the gate tells pages and routes who has come in. It drops any that a client has sent.
VIEWER_HEADER = "x-clusteruse-viewer"
_STAFF, _USER = "staff", "user:"
_LOOPBACK = ("127.0.0.0/8", "::1")


@dataclass(frozen=True)
class Access:
    password: bytes | None = field(repr=False)
    user_header: str | None
    users: frozenset[str]
    proxies: tuple[IPv4Network | IPv6Network, ...]
    no_auth: bool
    staff: frozenset[str] | None = None

    @property
    def needs_sign_in(self) -> bool:
        return bool(self.password or self.user_header)

    def viewer_header(self, user: str | None) -> tuple[bytes, bytes]:
        """For someone whom the gate admits: by name, or with None by the shared password."""
        is_staff = user is None or self.staff is None or user in self.staff
        return VIEWER_HEADER.encode(), (_STAFF if is_staff else _USER + quote(user or "")).encode()

    def is_password(self, guess: bytes) -> bool:
        # Digests are of one length, so the time taken does not give away the password's.
        ours, theirs = (hashlib.sha256(text).digest() for text in (self.password or b"", guess))
        return hmac.compare_digest(ours, theirs) and bool(self.password)

    def is_proxy(self, host: str) -> bool:
        address = address_of(host)
        return address is not None and any(address in network for network in self.proxies)


class Visitor(NamedTuple):
    """Who asks. By default nobody, who sees only what anybody may."""

    login: str | None = None
    is_staff: bool = False


NOBODY = Visitor()


def visitor_of(headers: Mapping[str, str]) -> Visitor:
    """Only to be believed behind the gate."""
    told = headers.get(VIEWER_HEADER, "")
    login = unquote(told.removeprefix(_USER)) if told.startswith(_USER) else None
    return Visitor(login, told == _STAFF)


def access_for(sign_in: SignIn, host: str, *, no_auth: bool) -> Access:
    """Check the sign-in settings, before anything listens. Raises InputError."""
    if sign_in.users and not sign_in.user_header:
        raise InputError("[sign_in] users needs user_header: a password names nobody")
    if sign_in.staff is not None and not sign_in.user_header:
        raise InputError("[sign_in] staff needs user_header: a password names nobody")
    if sign_in.user_header and not re.fullmatch(r"[\w-]+", sign_in.user_header, re.ASCII):
        raise InputError(
            f"[sign_in] user_header: {sign_in.user_header!r} is no header's name. "
            "Example: X-Remote-User."
        )
    proxies = tuple(map(_network, sign_in.trusted_proxies or _LOOPBACK))
    staff = None if sign_in.staff is None else frozenset(sign_in.staff)
    users = frozenset(sign_in.users and (*sign_in.users, *(staff or ())))
    access = Access(_password(sign_in), sign_in.user_header, users, proxies, no_auth, staff)
    if not (access.needs_sign_in or no_auth or is_loopback(host)):
        raise InputError(
            f"--host {host!r} needs sign-in: set {PASSWORD_VARIABLE}, or password_file or "
            "user_header under [sign_in] in clusteruse.toml. --no-auth lets anyone in."
        )
    return access


def checked_base(typed: str) -> str:
    """Check --base-path, and return it as /usage, or empty for the root."""
    base = f"/{typed.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", base, re.ASCII):
        raise InputError(f"--base-path: {typed!r} is no plain path. Example: /usage.")
    return base


def address_of(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(host)
        # A server on :: sees its IPv4 clients as ::ffff:a.b.c.d.
        return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
    return None


def is_loopback(host: str) -> bool:
    address = address_of(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(address_of(text) or text)
    except ValueError as error:
        raise InputError(
            f"[sign_in] trusted_proxies: {text!r} is no address or network. "
            "Examples: 192.0.2.7, 192.0.2.0/24."
        ) from error


def _password(sign_in: SignIn) -> bytes | None:
    if PASSWORD_VARIABLE in os.environ:
        source, raw = PASSWORD_VARIABLE, os.fsencode(os.environ[PASSWORD_VARIABLE])
    elif sign_in.password_file:
        source = f"[sign_in] password_file {sign_in.password_file}"
        try:
            with Path(sign_in.password_file).open("rb") as file:
                raw = file.read(2 * MAX_PASSWORD_BYTES)
        except (OSError, ValueError) as error:
            raise InputError(f"{source}: {getattr(error, 'strerror', error)}") from error
    else:
        return None
    # Prometheus trims its own password_file in this way, so the two can share one.
    password = raw.removeprefix(b"\xef\xbb\xbf").strip()
    if not password:
        raise InputError(f"{source}: the password is empty")
    try:
        typable = password.decode().isprintable() and len(password) <= MAX_PASSWORD_BYTES
    except UnicodeDecodeError:
        typable = False
    if not typable:
        raise InputError(
            f"{source}: a password is one line of UTF-8, of at most {MAX_PASSWORD_BYTES:,} bytes"
        )
    return password


def refuse_without_gate(settings: Settings) -> None:
    """Stop `streamlit run dash.py`, which has no gate, wherever sign-in is called for.

    Only that script needs this: `serve` has the gate, and a host app has its own sign-in.
    """
    import streamlit as st  # not at the top, so that `serve` can refuse without loading it

    if settings.sign_in != SignIn() or PASSWORD_VARIABLE in os.environ:
        raise InputError(
            "Sign-in is set up, but streamlit run cannot ask for it. Use clusteruse serve."
        )
    # With no address, Streamlit listens on all of them.
    address = st.get_option("server.address") or ""
    if not is_loopback(address) and "--no-auth" not in sys.argv[1:]:
        raise InputError(
            "This server listens beyond loopback and has no sign-in. Use clusteruse serve with "
            "sign-in, or let anyone in with: streamlit run dash.py -- --no-auth"
        )


def proxied_user(request: HTTPConnection, access: Access) -> str | None:
    if not access.user_header or not access.is_proxy(_peer(request)):
        return None
    # With two, the proxy has added its own to one that the client sent.
    names = request.headers.getlist(access.user_header)
    if len(names) != 1:
        return None
    return names[0].encode("latin-1").decode(errors="replace").strip() or None


def client_address(request: HTTPConnection, access: Access) -> str:
    """The client's address: the nearest hop that is not our proxy. Earlier ones may be forged."""
    address = _peer(request)
    hops = ",".join(request.headers.getlist("x-forwarded-for")).split(",")
    while hops and access.is_proxy(address):
        address = hops.pop().strip() or address
    return address


def basic_password(request: HTTPConnection) -> bytes | None:
    """The password of HTTP Basic, under any user name."""
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(encoded).partition(b":")[2]
    return None


def is_https(request: HTTPConnection) -> bool:
    """Whether the client uses HTTPS. Anyone is believed: it only makes their cookie stricter."""
    forwarded = request.headers.get("x-forwarded-proto", "").partition(",")[0]
    return "https" in (request.scope["scheme"], forwarded.strip().lower())


def names_this_machine(request: HTTPConnection) -> bool:
    """Whether the Host header is an address or localhost, which rules out DNS rebinding."""
    try:
        name = urlsplit(f"//{request.headers.get('host', 'localhost')}").hostname or ""
    except ValueError:
        return False
    return address_of(name) is not None or f".{name.rstrip('.')}".endswith(".localhost")


def is_from_another_site(request: HTTPConnection) -> bool:
    """Whether another site's page sent the request. Programs send neither header.

    A browser would send its sign-in along with any site's form.
    """
    if site := request.headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _peer(request: HTTPConnection) -> str:
    """The address at the other end of the socket. server.py keeps uvicorn from rewriting it."""
    return request.client.host if request.client else ""
