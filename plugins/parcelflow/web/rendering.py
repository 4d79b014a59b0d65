"""From data to a page. Everything is escaped, and the browser is told to load and run nothing else."""

import secrets
from datetime import timedelta

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse

from parcelflow.model.clock import show_time
from parcelflow.model.units import counted, show_seconds, show_size
from parcelflow.web.figures import tone

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _roughly(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 1.5 * length:
            return counted(round(seconds / length), unit)
    return counted(round(seconds), "second")


_templates.filters |= {"size": show_size, "time": show_time, "number": "{:,}".format, "counted": counted}
_templates.filters |= {"roughly": _roughly, "seconds": show_seconds, "tone": tone}


def render(request: Request, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    nonce, root = secrets.token_urlsafe(), request.scope["root_path"]
    policy = f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; "
    headers = {
        "Content-Security-Policy": policy + "form-action 'self'; frame-ancestors 'self'",
        "Cache-Control": "no-store",
    }
    shared = {"nonce": nonce, "root": root, "airflow": root.rpartition("/")[0], "said": None, "refused": False}
    return HTMLResponse(_templates.get_template(f"{template}.html").render(shared | values), status, headers)
