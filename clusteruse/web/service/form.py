"""The sign-in page. It loads nothing, since everything else lies behind the gate."""

from importlib.resources import files

from jinja2 import Environment
from starlette.responses import HTMLResponse

_PAGE = Environment(autoescape=True).from_string(
    files("clusteruse.web.service").joinpath("form.html").read_text(encoding="utf-8")
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; frame-ancestors 'self'",
}


def form(*, signed_in: bool = False, fault: str | None = None, status: int = 200) -> HTMLResponse:
    return HTMLResponse(_PAGE.render(signed_in=signed_in, fault=fault), status, _HEADERS)
