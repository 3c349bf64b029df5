"""A client of Streamlit's own protocol, which keeps every byte that the server sends it."""

import base64
import io
import ssl
import urllib.error
import urllib.request
import zipfile
from contextlib import ExitStack

import polars as pl
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

_ANY_CERTIFICATE = ssl.create_default_context()
_ANY_CERTIFICATE.check_hostname, _ANY_CERTIFICATE.verify_mode = False, ssl.CERT_NONE


class Client:
    """Signs in with HTTP Basic, with its login as its password."""

    def __init__(self, site, login, **headers):
        self.site, self.received, self.downloaded = site, bytearray(), []
        pair = base64.b64encode(f"{login}:{login}".encode()).decode()
        self._headers = {"Authorization": f"Basic {pair}", **headers}
        self._buttons, self._closed, self._session = {}, [], None
        self._taken = set()

    def get(self, path, body=None):
        """The status and text of a path under the site, or from its root."""
        url = self.site.rpartition("/")[0] + path if path[0] == "/" else f"{self.site}/{path}"
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=_ANY_CERTIFICATE)
        )
        try:
            answer = opener.open(urllib.request.Request(url, body, self._headers), timeout=60)
        except urllib.error.HTTPError as refusal:
            answer = refusal
        with answer:
            content = _unpacked(answer.read())
            self.received += str(answer.headers).encode() + content
            return answer.status, content.decode(errors="replace")

    def visit(self, query, topic=None, again=()):
        """Open a page and each of its expanders, and return its messages.

        With a `topic`, take the downloads that it has not had yet, and those to take `again`.
        """
        start, url = len(self.received), f"wss{self.site.removeprefix('https')}/_stcore/stream"
        with ExitStack() as stack:
            options = {"ssl": _ANY_CERTIFICATE, "max_size": None, "proxy": None}
            socket = stack.enter_context(connect(url, additional_headers=self._headers, **options))
            self._run(socket, query, [])
            if self._closed:
                self._run(socket, query, self._closed)
            page = self.received[start:].decode(errors="replace")
            for key, button in self._buttons.items() if topic else ():
                if (topic, button.label) not in self._taken or button.label in again:
                    self._taken.add((topic, button.label))
                    self._download(socket, key, button)
        return page

    def _run(self, socket, query, expanders):
        message = BackMsg()
        message.rerun_script.query_string = query
        for key in expanders:
            message.rerun_script.widget_states.widgets.add(id=key, bool_value=True)
        socket.send(message.SerializeToString())
        self._buttons, self._closed = {}, []
        while True:
            sent = self._next(socket)
            element, block = sent.delta.new_element, sent.delta.add_block
            assert not element.HasField("exception"), (query, element.exception)
            self._session = sent.new_session.initialize.session_id or self._session
            if element.download_button.deferred_file_id:
                self._buttons[element.download_button.id] = element.download_button
            if block.expandable.id and not block.expandable.expanded:
                self._closed.append(block.expandable.id)
            if (
                sent.HasField("script_finished")
                and sent.script_finished == sent.FINISHED_SUCCESSFULLY
            ):
                return

    def _download(self, socket, key, button):
        message = BackMsg()
        request = message.backend_operation_request
        request.request_id, request.session_id = key, self._session
        request.deferred_file.file_id = button.deferred_file_id
        socket.send(message.SerializeToString())
        while not (answer := self._next(socket).backend_operation_response).request_id:
            pass
        assert not answer.error_msg, (button.label, answer.error_msg)
        status, text = self.get(answer.deferred_file.url.removeprefix("/"))
        assert status == 200 and text
        self.downloaded.append(button.label)

    def _next(self, socket):
        self.received += (frame := socket.recv(timeout=120))
        return ForwardMsg.FromString(frame)


def _unpacked(content):
    if content.startswith(b"PAR1"):
        return pl.read_parquet(content).write_csv().encode()
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = archive.namelist()
            return b"".join(name.encode() + _unpacked(archive.read(name)) for name in names)
    return content
