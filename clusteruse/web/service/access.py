"""Who may come in, from the settings and the environment. Checked before anything listens."""

import hashlib
import hmac
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from pathlib import Path

from clusteruse.errors import InputError
from clusteruse.settings import SignIn

PASSWORD_VARIABLE = "CLUSTERUSE_PASSWORD"
LONGEST_PASSWORD = 1024
_LOOPBACK = ("127.0.0.0/8", "::1")


@dataclass(frozen=True)
class Access:
    password: bytes | None = field(repr=False)
    user_header: str | None
    users: frozenset[str]
    proxies: tuple[IPv4Network | IPv6Network, ...]
    no_auth: bool

    @property
    def needs_sign_in(self) -> bool:
        return bool(self.password or self.user_header)

    def is_password(self, guess: bytes) -> bool:
        # Digests are of one length, so the time taken does not give away the password's.
        ours, theirs = (hashlib.sha256(text).digest() for text in (self.password or b"", guess))
        return hmac.compare_digest(ours, theirs) and bool(self.password)

    def is_proxy(self, host: str) -> bool:
        address = address_of(host)
        return address is not None and any(address in network for network in self.proxies)


def access_for(sign_in: SignIn, host: str, *, no_auth: bool) -> Access:
    if sign_in.users and not sign_in.user_header:
        raise InputError("[sign_in] users needs user_header: a password names nobody")
    if sign_in.user_header and not re.fullmatch(r"[\w-]+", sign_in.user_header, re.ASCII):
        raise InputError(
            f"[sign_in] user_header: {sign_in.user_header!r} is no header's name. "
            "Example: X-Remote-User."
        )
    proxies = tuple(map(_network, sign_in.trusted_proxies or _LOOPBACK))
    users = frozenset(sign_in.users)
    access = Access(_password(sign_in), sign_in.user_header, users, proxies, no_auth)
    if not (access.needs_sign_in or no_auth or is_loopback(host)):
        raise InputError(
            f"--host {host!r} needs sign-in: set {PASSWORD_VARIABLE}, or password_file or "
            "user_header under [sign_in] in clusteruse.toml. --no-auth lets anyone in."
        )
    return access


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
                raw = file.read(2 * LONGEST_PASSWORD)
        except (OSError, ValueError) as error:
            raise InputError(f"{source}: {getattr(error, 'strerror', error)}") from error
    else:
        return None
    # Prometheus trims its own password_file in this way, so the two can share one.
    password = raw.removeprefix(b"\xef\xbb\xbf").strip()
    if not password:
        raise InputError(f"{source}: the password is empty")
    try:
        typable = password.decode().isprintable() and len(password) <= LONGEST_PASSWORD
    except UnicodeDecodeError:
        typable = False
    if not typable:
        raise InputError(
            f"{source}: a password is one line of UTF-8, of at most {LONGEST_PASSWORD:,} bytes"
        )
    return password
