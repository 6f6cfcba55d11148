"""Serves the dashboard's static files. They contain no data, so they need no token; the API's routes do."""

from pathlib import Path

from fastapi import FastAPI
from starlette.responses import RedirectResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

POLICY = "; ".join(
    [
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        "img-src 'self'",
        "connect-src 'self'",
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        # The browser then refuses every way of turning a string into markup or code.
        "require-trusted-types-for 'script'",
        "trusted-types 'none'",
    ]
)
_HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class _Assets(StaticFiles):
    """Serves the files with security headers."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        if path.endswith(".js"):
            # Browsers refuse a module of any other type, and the system's own table may lack this one.
            response.headers["Content-Type"] = "text/javascript; charset=utf-8"
        return response


def mount(app: FastAPI) -> None:
    """Serve the dashboard at `/dashboard/`."""
    # The redirect is relative, so that it also works behind a proxy that adds a prefix.
    app.add_route("/dashboard", lambda _: RedirectResponse("dashboard/"), include_in_schema=False)
    app.mount("/dashboard", _Assets(directory=Path(__file__).with_name("static"), html=True))
