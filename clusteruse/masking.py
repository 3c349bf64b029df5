"""Hide logins as a file is read, so that nothing downstream holds one."""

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
_CUT_LOGIN = re.compile(r"(?<=://)[^\s:/@\[]*+:(?!\d+(?![^\s/,;?'\"]))[^\s@]++(?!@)")
_ENCODED_LOGIN = re.compile(r"(?<=%3A%2F%2F)\S+(?=%40)", re.IGNORECASE)
_SETTING = re.compile(r"""(?<![\w.-])(?:(-[\w.-]++)\s++(?!-)|([\w.-]++)\\?["']?\s*+[=:]\s*+)""")
_SETTING_VALUE = re.compile(r"""\\?"[^"]*"|'[^']*'|\S+""")


def masked_url(url: str) -> str:
    """Mask the login and the query of an address, with or without a scheme."""
    scheme = match[0] if (match := re.match(r"([A-Za-z][\w+.-]*:)?//", url)) else ""
    # To the last @, since people leave @, / and # in passwords unescaped.
    login, at, rest = url.removeprefix(scheme).rpartition("@")
    host = re.match(r"([\w.-]+|\[[\w:.]+\])(:\d+)?(/|\?(?=.*=))", login)
    if host and (re.search(r"\?.*=", login) or not re.match(r"[A-Za-z\[]|\d+\.\d+\.\d+\.", rest)):
        return f"{scheme}{host[0]}{MASK}"  # the @ is in its path or query
    return scheme + (f"{MASK}@" if at else "") + _QUERY.sub(_masked_query, rest)


def _masked_query(query: re.Match[str]) -> str:
    """Mask every value of a query, since any may be a token."""
    pairs = (pair.partition("=") for pair in query[0][1:].split("&"))
    return query[0][0] + "&".join(f"{key}={MASK}" if value else MASK for key, _, value in pairs)


def masked_text(text: str) -> str:
    """Mask the addresses in a text."""
    text = re.sub(r"(?<=://)\S+", lambda url: masked_url(url[0]), text)
    # A password with a space in it is cut in two by the above.
    text = re.sub(
        rf"(?<=://)(?!{re.escape(MASK)}@)[^\s:/@]*+:(?!\d+[/,;?])[^@\n]{{0,200}}@", f"{MASK}@", text
    )
    text = _BARE_LOGIN.sub(f"{MASK}@", text)
    return re.sub(r"(?<=[?&])([\w.-]++)=[^\s&]+", rf"\1={MASK}", text)


def masked_script(text: str) -> str:
    """Mask commands and logs, which also set secrets by name and hold cut or encoded URLs."""
    text = _CUT_LOGIN.sub(MASK, _ENCODED_LOGIN.sub(MASK, masked_text(text)))
    pieces, done = [], 0
    for setting in _SETTING.finditer(text):
        hides = setting.start() >= done and is_secret(setting[1] or setting[2])
        if hides and (value := _SETTING_VALUE.match(text, setting.end())):
            pieces += [text[done : setting.end()], MASK]
            done = value.end()
    return "".join(pieces) + text[done:]


def masked_value(key: str, value: Any) -> Any:
    """Mask the whole of a value whose key is one such as `password`."""
    return MASK if value is not None and is_secret(key) else value


def is_secret(key: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key)  # as in accessToken
    return bool(_SECRET_KEY.search(words))
