"""A real SMTP server on loopback, which wants STARTTLS and a password."""

import asyncio
import email
import email.policy
import ssl
import threading
from contextlib import contextmanager

import trustme
from aiosmtpd.smtp import SMTP, AuthResult

from clusteruse.settings import MailServer

USER, PASSWORD, SENDER = "robot", "correct horse", "HPC support <hpc@example.org>"


class Server:
    """`answers` has, by command and address, a reply in place of the usual one.

    "hang" never answers, and "drop" closes the connection. DATA keeps the message in both cases.
    """

    def __init__(self, folder):
        self.folder, self.port = folder, None
        self.answers, self.envelopes, self.passwords = {}, [], []
        self.hanging = threading.Event()

    @property
    def recipients(self):
        return [address for each in self.envelopes for address in each.rcpt_tos]

    @property
    def messages(self):
        parse = email.message_from_bytes
        return [parse(each.content, policy=email.policy.default) for each in self.envelopes]

    def settings(self, **changes):
        files = {"password_file": self.folder / "password", "ca_file": self.folder / "ca.pem"}
        usual = {"host": "127.0.0.1", "port": self.port, "sender": SENDER, "user": USER}
        return MailServer(**usual | {key: str(file) for key, file in files.items()} | changes)

    def toml(self, **changes):
        settings = self.settings(**changes)
        pairs = ((key, getattr(settings, key)) for key in settings.__struct_fields__)
        return "\n".join(["[mail]", *(f"{key} = {value!r}" for key, value in pairs if value)])

    def authenticate(self, server, session, envelope, mechanism, given):
        self.passwords.append(given.password)
        is_right = (given.login.decode(), given.password.decode()) == (USER, PASSWORD)
        return AuthResult(success=is_right, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return await self._answer(server, self.answers.get(("RCPT", address)))

    async def handle_DATA(self, server, session, envelope):
        answer = self.answers.get(("DATA", envelope.rcpt_tos[0]))
        if answer in (None, "hang", "drop"):
            self.envelopes.append(envelope)
        return await self._answer(server, answer)

    async def _answer(self, server, answer):
        if answer == "drop":
            server.transport.abort()
        if answer in ("hang", "drop"):
            self.hanging.set()
            await asyncio.Event().wait()
        return answer or "250 OK"


@contextmanager
def smtp_server(folder, *, starttls=True, name="127.0.0.1"):
    """`name` is the host that its certificate is for."""
    folder.mkdir(exist_ok=True)
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(tls)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    (folder / "password").write_text(f"{PASSWORD}\n")
    server, loop = Server(folder), asyncio.new_event_loop()

    def session():
        return SMTP(
            server,
            hostname="mail.test",
            tls_context=tls if starttls else None,
            require_starttls=starttls,
            auth_required=starttls,
            auth_require_tls=starttls,
            authenticator=server.authenticate,
            loop=loop,
        )

    async def close():
        listener.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    # On its own thread, since Playwright may have a loop running on this one.
    listening = loop.create_server(session, "127.0.0.1", 0)
    listener = asyncio.run_coroutine_threadsafe(listening, loop).result(10)
    server.port = listener.sockets[0].getsockname()[1]
    try:
        yield server
    finally:
        asyncio.run_coroutine_threadsafe(close(), loop).result(10)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
