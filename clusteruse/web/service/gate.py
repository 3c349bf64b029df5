"""The one check that every request and websocket passes before anything else sees it."""

from math import ceil
from urllib.parse import parse_qs

from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from clusteruse.web.service import caller
from clusteruse.web.service.access import LONGEST_PASSWORD, Access
from clusteruse.web.service.form import form
from clusteruse.web.service.guesses import Guesses
from clusteruse.web.service.paths import HEALTH, redirect
from clusteruse.web.service.sessions import SESSION_SECONDS, Sessions

_POLICY_VIOLATION = 1008
_LONGEST_FORM = 4 * LONGEST_PASSWORD  # a byte can take three when it is sent


class Refused(Exception):
    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        self.status, self.reason, self.headers = status, reason, headers or {}


class Gate:
    def __init__(self, app: ASGIApp, access: Access, base: str, port: int) -> None:
        self._app, self._access, self._base = app, access, base
        # Cookies know no ports, and two servers on one host must not sign each other out.
        self._cookie = f"clusteruse_{port}"
        self._sessions, self._guesses = Sessions(), Guesses()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        request, path = HTTPConnection(scope), scope["path"].removeprefix(self._base)
        is_http, answer = scope["type"] == "http", self._app
        if is_http and self._access.password and path in ("/sign-in", "/sign-out"):
            answer = await self._form(Request(scope, receive), path)
        elif not is_http and self._sessions.holds(token := self._token(request)):
            receive = self._while_signed_in(token, receive, send)
        elif not (is_http and path == HEALTH):
            try:
                self._admit(request)
            except Refused as refused:
                answer = self._refusal(request, path, refused) if is_http else WebSocketClose()
        await answer(scope, receive, send)

    def _admit(self, request: HTTPConnection) -> None:
        access = self._access
        if not access.needs_sign_in:
            if access.no_auth or caller.names_this_machine(request):
                return
            raise Refused(
                403,
                "Without sign-in, clusteruse answers only to localhost. To reach it by another "
                "name, set up sign-in or start it with --no-auth.",
            )
        user = caller.proxied_user(request, access)
        if user and (not access.users or user in access.users):
            return
        if not access.password:
            reason = f"{user} is not among the users" if user else "no trusted proxy named a user"
            raise Refused(403, f"Not allowed: {reason}.")
        if not self._sessions.holds(self._token(request)):
            self._check(request, caller.basic_password(request))

    def _check(self, request: HTTPConnection, guess: bytes | None) -> None:
        if guess is None:
            raise Refused(401, "Sign in first.")
        client = caller.client_address(request, self._access)
        if wait := ceil(self._guesses.wait(client)):
            reason = f"Too many wrong passwords. Try again in {wait} s."
            raise Refused(429, reason, {"Retry-After": str(wait)})
        right = self._access.is_password(guess.strip())
        self._guesses.note(client, right=right)
        if not right:
            raise Refused(401, "That is not the password.")

    def _refusal(self, request: HTTPConnection, path: str, refused: Refused) -> Response:
        is_person = path == "/" and "text/html" in request.headers.get("accept", "")
        if self._access.password and is_person:
            return redirect(f"{self._base}/sign-in", request.scope)
        headers = refused.headers | {"Cache-Control": "no-store"}
        is_api = path.startswith("/api/")
        if refused.status == 401:
            # Asked for Basic, a page whose session has ended would raise the browser's own prompt.
            scheme = "Basic" if is_api or path == "/metrics" else "Cookie"
            headers["WWW-Authenticate"] = f'{scheme} realm="clusteruse", charset="UTF-8"'
        if is_api:
            return JSONResponse({"error": refused.reason}, refused.status, headers)
        return PlainTextResponse(f"{refused.reason}\n", refused.status, headers)

    async def _form(self, request: Request, path: str) -> Response:
        if request.method != "POST":
            return form(signed_in=self._sessions.holds(self._token(request)))
        response: Response
        if path == "/sign-out":
            self._sessions.end(self._token(request))
            response, token = RedirectResponse(f"{self._base}/sign-in", 303), ""
        else:
            try:
                self._check(request, await _typed_password(request))
            except Refused as refused:
                status = 403 if refused.status == 401 else refused.status
                response = form(fault=refused.reason, status=status)
                response.headers.update(refused.headers)
                return response
            # Always to the page, so there is no target to tamper with. The query keeps the view.
            response, token = redirect(f"{self._base}/", request.scope), self._sessions.begin()
        response.set_cookie(
            self._cookie,
            token,
            max_age=SESSION_SECONDS if token else 0,
            path=f"{self._base}/",
            secure=caller.is_https(request),
            httponly=True,
            samesite="lax",
        )
        return response

    def _token(self, request: HTTPConnection) -> str:
        return request.cookies.get(self._cookie, "")

    def _while_signed_in(self, token: str, receive: Receive, send: Send) -> Receive:
        """A websocket would otherwise outlive its session."""

        async def checked() -> Message:
            message = await receive()
            if message["type"] != "websocket.receive" or self._sessions.holds(token):
                return message
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
            return {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}

        return checked


async def _typed_password(request: Request) -> bytes:
    body = b""
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > _LONGEST_FORM:
                raise Refused(413, "That is too long for a password.")
    except ClientDisconnect as error:
        raise Refused(400, "The form was cut short.") from error
    return parse_qs(body.decode(errors="replace")).get("password", [""])[0].encode()
