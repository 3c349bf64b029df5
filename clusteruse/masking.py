"""Hide logins as the file is read, so that nothing downstream holds one."""

import re
from typing import Any

MASK = "***"
_BARE_LOGIN = re.compile(r"(?<!\S)[^\s:/@]*+:(?!//)\S*@")
_QUERY = re.compile(r"[?#]\S+")
_SECRET_KEY = re.compile(
    r"passw|passphrase|secret|credential|api.?key|(?<![a-z])(pass|pwd?|token|key|auth"
    r"|authorization|login)(?![a-z])",
    re.IGNORECASE,
)


def masked_url(url: str) -> str:
    """For text that is known to be an address, with or without a scheme."""
    scheme = found[0] if (found := re.match(r"([A-Za-z][\w+.-]*:)?//", url)) else ""
    # To the last @, since people leave @, / and # in passwords unescaped.
    login, at, rest = url.removeprefix(scheme).rpartition("@")
    host = re.match(r"([\w.-]+|\[[\w:.]+\])(:\d+)?(/|\?(?=.*=))", login)
    if host and (re.search(r"\?.*=", login) or not re.match(r"[A-Za-z\[]|\d+\.\d+\.\d+\.", rest)):
        return f"{scheme}{host[0]}{MASK}"  # the @ is in its path or query
    return scheme + (f"{MASK}@" if at else "") + _QUERY.sub(_masked_query, rest)


def _masked_query(found: re.Match[str]) -> str:
    """Any value may be a token, whatever its name."""
    pairs = (pair.partition("=") for pair in found[0][1:].split("&"))
    return found[0][0] + "&".join(f"{key}={MASK}" if value else MASK for key, _, value in pairs)


def masked_text(text: str) -> str:
    """For text that may have addresses in it."""
    text = re.sub(r"(?<=://)\S+", lambda url: masked_url(url[0]), text)
    # A password with a space in it is cut in two by the above.
    text = re.sub(
        rf"(?<=://)(?!{re.escape(MASK)}@)[^\s:/@]*+:(?!\d+[/,;?])[^@\n]{{0,200}}@", f"{MASK}@", text
    )
    text = _BARE_LOGIN.sub(f"{MASK}@", text)
    return re.sub(r"(?<=[?&])([\w.-]++)=[^\s&]+", rf"\1={MASK}", text)


def masked_value(key: str, value: Any) -> Any:
    """Whatever is under a key such as `password` is hidden whole."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key)  # as in accessToken
    return MASK if value is not None and _SECRET_KEY.search(words) else value
