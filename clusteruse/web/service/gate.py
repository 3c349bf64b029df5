"""The checks that every request and websocket passes first: the base path, then sign-in."""

from importlib.resources import files
from math import ceil
from pathlib import Path
from urllib.parse import parse_qs

from jinja2 import Environment
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
)
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from clusteruse.web.now import is_kiosk
from clusteruse.web.service.access import (
    MAX_PASSWORD_BYTES,
    SESSION_HEADER,
    VIEWER_HEADER,
    Access,
    basic_password,
    client_address,
    is_https,
    names_this_machine,
    proxied_user,
)
from clusteruse.web.service.rate_limit import RateLimit
from clusteruse.web.service.sessions import SCREEN_SECONDS, SESSION_SECONDS, Sessions

HEALTH = "/_stcore/health"  # Streamlit's, which says "ok" and nothing else

_POLICY_VIOLATION = 1008
_MAX_FORM_BYTES = 4 * MAX_PASSWORD_BYTES  # a byte can take three when it is sent

_FORM_PAGE = Environment(autoescape=True).from_string(
    files("clusteruse.web.service").joinpath("form.html").read_text(encoding="utf-8")
)
_FORM_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'self'",
}


def redirect(path: str, scope: Scope) -> RedirectResponse:
    """Redirect, keeping the query. It names no host or scheme, which a proxy may have changed."""
    query = scope["query_string"].decode("latin-1")
    return RedirectResponse(f"{path}?{query}" if query else path, 303)


class UnderBase:
    """Middleware that passes only what is under the base path, and the health check."""

    def __init__(self, app: ASGIApp, base: str) -> None:
        self._app, self._base = app, base

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer, base = self._app, self._base
        if scope["type"] != "lifespan" and not scope["path"].startswith(f"{base}/"):
            if scope["type"] != "http":
                answer = WebSocketClose()
            elif scope["path"] == HEALTH:
                scope = {**scope, "path": base + HEALTH}
            elif scope["path"] == base:
                answer = redirect(f"{base}/", scope)
            else:
                # Not a redirect, which would never end behind a proxy that cuts the path off.
                answer = PlainTextResponse(f"Not found. clusteruse is under {base}/\n", 404)
        await answer(scope, receive, send)


class Refused(Exception):
    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        self.status, self.reason, self.headers = status, reason, headers or {}


class Gate:
    """Middleware that passes only those who have signed in, and serves the sign-in form."""

    def __init__(
        self, app: ASGIApp, access: Access, base: str, port: int, cache: Path | None
    ) -> None:
        self._app, self._access, self._base = app, access, base
        # Cookies know no ports, and two servers on one host must not sign each other out.
        self._cookie = f"clusteruse_{port}"
        screens = cache / f"screens-{port}.json" if cache and access.password else None
        self._sessions = Sessions(password=access.password or b"", file=screens)
        self._rate_limit = RateLimit()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        sent = [each for each in scope["headers"] if each[0].lower() != VIEWER_HEADER.encode()]
        scope = {**scope, "headers": sent}
        request, path = HTTPConnection(scope), scope["path"].removeprefix(self._base)
        is_http, answer = scope["type"] == "http", self._app
        if is_http and self._access.password and path in ("/sign-in", "/sign-out"):
            answer = await self._form(Request(scope, receive), path)
        elif not is_http and self._sessions.is_valid(token := self._token(request)):
            receive = self._while_signed_in(token, receive, send)
            told = (SESSION_HEADER.encode(), b"1"), self._access.viewer_header(None)
            scope = {**scope, "headers": [*sent, *told]}
        elif not (is_http and path == HEALTH):
            try:
                user = self._admit(request)
                scope = {**scope, "headers": [*sent, self._access.viewer_header(user)]}
            except Refused as refused:
                answer = self._refusal(request, path, refused) if is_http else WebSocketClose()
        await answer(scope, receive, send)

    def _admit(self, request: HTTPConnection) -> str | None:
        """The user whom the proxy names; None for the password, or where no sign-in is needed."""
        access = self._access
        if not access.needs_sign_in:
            if access.no_auth or names_this_machine(request):
                return None
            raise Refused(
                403,
                "Without sign-in, clusteruse answers only to localhost. To reach it by another "
                "name, set up sign-in or start it with --no-auth.",
            )
        if self._sessions.is_valid(self._token(request)):
            return None
        user = proxied_user(request, access)
        if user and (not access.users or user in access.users):
            return user
        if not access.password:
            reason = f"{user} is not among the users" if user else "no trusted proxy named a user"
            raise Refused(403, f"Not allowed: {reason}.")
        self._check(request, basic_password(request))
        return None

    def _check(self, request: HTTPConnection, password: bytes | None) -> None:
        if password is None:
            raise Refused(401, "Sign in first.")
        client = client_address(request, self._access)
        if wait := ceil(self._rate_limit.wait(client)):
            reason = f"Too many wrong passwords. Try again in {wait} s."
            raise Refused(429, reason, {"Retry-After": str(wait)})
        right = self._access.is_password(password.strip())
        self._rate_limit.record(client, right=right)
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
        may_stay = self._sessions.keeps_screens and is_kiosk(request.query_params)
        if request.method != "POST":
            signed_in = self._sessions.is_valid(self._token(request))
            return _form_page(signed_in=signed_in, may_stay=may_stay, stay=True)
        response: Response
        stay, seconds = may_stay, 0
        if path == "/sign-out":
            self._sessions.end(self._token(request))
            response, token = redirect(f"{self._base}/sign-in", request.scope), ""
        else:
            try:
                fields = await _typed_fields(request)
                stay = may_stay and "stay" in fields
                self._check(request, fields.get("password", [""])[0].encode())
            except Refused as refused:
                status = 403 if refused.status == 401 else refused.status
                response = _form_page(status, fault=refused.reason, may_stay=may_stay, stay=stay)
                response.headers.update(refused.headers)
                return response
            # Always to the page, so there is no target to tamper with. The query keeps the view.
            response = redirect(f"{self._base}/", request.scope)
            token = self._sessions.begin(screen=stay)
            seconds = SCREEN_SECONDS if stay else SESSION_SECONDS
        response.set_cookie(
            self._cookie,
            token,
            max_age=seconds,
            path=f"{self._base}/",
            secure=is_https(request),
            httponly=True,
            samesite="lax",
        )
        return response

    def _token(self, request: HTTPConnection) -> str:
        return request.cookies.get(self._cookie, "")

    def _while_signed_in(self, token: str, receive: Receive, send: Send) -> Receive:
        """Wrap a websocket's `receive`, so that the socket closes when its session ends."""

        async def checked() -> Message:
            message = await receive()
            if message["type"] != "websocket.receive" or self._sessions.is_valid(token):
                return message
            await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
            return {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}

        return checked


async def _typed_fields(request: Request) -> dict[str, list[str]]:
    body = b""
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > _MAX_FORM_BYTES:
                raise Refused(413, "That is too long for a password.")
    except ClientDisconnect as error:
        raise Refused(400, "The form was cut short.") from error
    return parse_qs(body.decode(errors="replace"))


def _form_page(status: int = 200, **shown: object) -> HTMLResponse:
    """The sign-in page. It loads nothing, since everything else lies behind the gate."""
    return HTMLResponse(_FORM_PAGE.render(shown), status, _FORM_HEADERS)
