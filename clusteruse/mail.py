"""Send one message to one address, by SMTP with STARTTLS."""

import re
import smtplib
import ssl
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from email import policy, utils
from email.headerregistry import Address
from email.message import EmailMessage
from typing import NamedTuple

from clusteruse.errors import InputError
from clusteruse.settings import MailServer
from clusteruse.words import printable
from logparse.files.text import decode

_POLICY = policy.SMTP.clone(cte_type="7bit")  # which every server takes
_ATOM, _LABEL = r"[A-Za-z0-9_+=&'#$*^~{}-]+", r"[A-Za-z0-9][A-Za-z0-9-]*"
_ADDRESS = re.compile(rf"{_ATOM}(\.{_ATOM})*@{_LABEL}(\.{_LABEL})*")
_LONGEST_ADDRESS, _LONGEST_HEADER, _LONGEST_PASSWORD, _LONGEST_REPLY = 254, 200, 1024, 300


class MailError(InputError):
    """Unless it is one of the two below, nothing was sent and the server is of no use for now."""


class Refused(MailError):
    """The server will not take this message. It may take others."""


class InDoubt(MailError):
    """The server fell silent once the message was on its way, so it may have been delivered."""


class Attachment(NamedTuple):
    name: str
    media_type: str  # as text/html
    content: bytes  # UTF-8, if it is text


def is_address(text: str) -> bool:
    """Whether it is one plain address, with no name, comment, route or second address."""
    return len(text) <= _LONGEST_ADDRESS and bool(_ADDRESS.fullmatch(text))


class Mailer:
    """Checks the settings, and reads the files that they name. Only `send` connects."""

    def __init__(self, server: MailServer | None) -> None:
        if server is None:
            raise InputError("no mail can be sent: the settings have no [mail] table")
        name, _, address = server.sender.strip().removesuffix(">").rpartition("<")
        if not is_address(address):
            raise InputError(
                f"[mail] sender: {server.sender!r} is no address. Write hpc@example.org, or "
                "HPC support <hpc@example.org>."
            )
        if bool(server.user) != bool(server.password_file):
            raise InputError("[mail] needs both user and password_file, or neither")
        self._server, self._password = server, _password(server)
        self._sender = Address(_header(name).strip('"'), addr_spec=address)
        try:
            self._tls = ssl.create_default_context(cafile=server.ca_file)
        except (OSError, ValueError) as error:
            is_read = isinstance(error, ssl.SSLError)
            cause = "it holds no PEM certificate" if is_read else _cause(error)
            raise InputError(f"[mail] ca_file {server.ca_file}: {cause}") from error

    def compose(
        self, to: str, subject: str, text: str, attachments: Iterable[Attachment] = ()
    ) -> EmailMessage:
        """Whatever the texts hold, they add no header and no recipient."""
        if not is_address(to):
            raise Refused(f"{to[:_LONGEST_ADDRESS]!r} is not one plain mail address")
        message = EmailMessage(_POLICY)
        message["From"], message["To"] = self._sender, Address(addr_spec=to)
        message["Subject"], message["Date"] = _header(subject), utils.localtime()
        message["Message-ID"] = utils.make_msgid(domain=self._sender.domain)
        message["Auto-Submitted"] = "auto-generated"  # so that no holiday reply comes back
        message.set_content(text)
        for name, media_type, content in attachments:
            main, sub = media_type.split("/")
            charset = {"charset": "utf-8"} if main == "text" else None
            message.add_attachment(content, main, sub, filename=_header(name), params=charset)
        return message

    def send(self, message: EmailMessage, before_data: Callable[[], object] = lambda: None) -> None:
        """Send what `compose` made. Until `before_data` returns, nothing can be delivered."""
        server = self._server
        place = f"the mail server {server.host}:{server.port}"
        try:
            smtp = smtplib.SMTP(server.host, server.port, timeout=server.timeout_seconds)
        except (OSError, ValueError) as error:
            raise MailError(f"{place}: {_cause(error)}") from error
        with closing(smtp):
            try:
                self._sign_in(smtp)
                if (reply := smtp.mail(self._sender.addr_spec))[0] != 250:
                    raise MailError(f"{place} refused the sender: {_reply(*reply)}")
                reply = smtp.rcpt(message["To"].addresses[0].addr_spec)
            except (OSError, ValueError) as error:
                raise MailError(f"{place}: {_cause(error)}") from error
            if reply[0] not in (250, 251):
                raise Refused(f"{place} refused the address: {_reply(*reply)}")
            before_data()
            try:
                reply = smtp.data(message.as_bytes())
            except smtplib.SMTPDataError as error:  # it did not ask for the text
                raise Refused(f"{place} refused the message: {_cause(error)}") from error
            except OSError as error:
                raise InDoubt(f"{place} did not confirm it: {_cause(error)}") from error
            if 400 <= reply[0] < 600:
                raise Refused(f"{place} refused the message: {_reply(*reply)}")
            if reply[0] != 250:
                raise InDoubt(f"{place} did not confirm it: {_reply(*reply)}")
            with suppress(OSError):
                smtp.putcmd("quit")  # its answer is not worth a wait

    def _sign_in(self, smtp: smtplib.SMTP) -> None:
        """smtplib raises if the server offers no STARTTLS, so nothing goes in the clear."""
        smtp.starttls(context=self._tls)
        smtp.ehlo_or_helo_if_needed()
        if self._server.user:
            smtp.login(self._server.user, self._password)


def _header(text: str) -> str:
    """One line. Python would decode `=?...?=`, in which a line break can be spelled."""
    return printable(" ".join(text.split()))[:_LONGEST_HEADER].replace("=?", "= ?")


def _password(server: MailServer) -> str:
    if not server.password_file:
        return ""
    source = f"[mail] password_file {server.password_file}"
    try:
        with open(server.password_file, "rb") as file:
            password = decode(file.read(8 * _LONGEST_PASSWORD)).strip()
    except UnicodeDecodeError:
        password = ""
    except (OSError, ValueError) as error:
        raise InputError(f"{source}: {_cause(error)}") from error
    # smtplib signs in with ASCII alone.
    if not re.fullmatch(rf"[ -~]{{1,{_LONGEST_PASSWORD}}}", password):
        raise InputError(f"{source}: it must hold the password alone, as one line of ASCII")
    return password


def _cause(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPAuthenticationError):
        return f"the user or password was refused: {_reply(error.smtp_code, error.smtp_error)}"
    if isinstance(error, smtplib.SMTPResponseException):
        return _reply(error.smtp_code, error.smtp_error)
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message}); see [mail] ca_file"
    if isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError):
        return "no answer in time"
    return str(getattr(error, "strerror", None) or error).rstrip(".")


def _reply(code: int, text: bytes | str) -> str:
    said = text.decode(errors="replace") if isinstance(text, bytes) else text
    return printable(f"{code} {' '.join(said.split())}"[:_LONGEST_REPLY])
