"""Only the user's own page may talk to the explorer."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

# With any port, since an SSH tunnel may have another at its near end.
_OWN_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    reason = _reason_to_refuse(request)
    response = PlainTextResponse(reason, 403) if reason else await answer(request)
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _reason_to_refuse(request: Request) -> str | None:
    headers = request.headers
    host = headers.get("host", "")
    name, _, port = host.lower().partition(":")
    # Another site can point its own name at this machine, and would then count as the same origin.
    if name not in _OWN_HOSTS or not (port or "0").isdecimal():
        return "The explorer answers only at 127.0.0.1 or localhost."
    is_own = headers.get("origin") in (None, f"http://{host}")
    # A link from elsewhere may open the page itself, which holds no data.
    opens_the_page = request.scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
    if not is_own or (headers.get("sec-fetch-site") not in (None, "none", "same-origin") and not opens_the_page):
        return "The explorer does not answer other sites."
    # No form can send this type, and a script of another site must ask first.
    if request.method == "POST" and headers.get("content-type", "").partition(";")[0] != "application/json":
        return "Send application/json."
    return None
