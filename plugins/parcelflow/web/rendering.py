"""From data to a page. Everything is escaped, and the browser is told to load and run nothing else."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import cache
from typing import Annotated
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Query, Request
from fastapi.responses import HTMLResponse, StreamingResponse

from parcelflow.model.batching import batched
from parcelflow.model.clock import show_time
from parcelflow.model.reason_codes import with_name
from parcelflow.model.tags import show_tags
from parcelflow.model.units import counted, show_seconds, show_size
from parcelflow.service.data.lists import as_line
from parcelflow.service.project import Runtime
from parcelflow.web import dags, notices, project, remedies
from parcelflow.web.access import Right, Visit
from parcelflow.web.figures import tone

PAGE = 25
"""How many rows a page has."""
PageNumber = Annotated[int, Query(ge=0, le=10**6)]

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


def address(path: str, /, **query: object) -> str:
    """Return an address below the plugin's root. Parts of the query that are empty are left out."""
    given = urlencode({name: value for name, value in query.items() if value}, doseq=True, safe="/")
    return quote(path) + (f"?{given}" if given else "")


_templates.filters |= {"size": show_size, "time": show_time, "number": "{:,}".format, "counted": counted}
_templates.filters |= {"roughly": _roughly, "seconds": show_seconds, "tone": tone, "tags": show_tags}
_templates.globals |= {"address": address, "pieces": remedies.pieces, "About": remedies.About, "with_name": with_name}


def page(visit: Visit, template: str, /, **values: object) -> HTMLResponse:
    """Render a page, with the notice that the last action left."""
    notice = notices.waiting(visit.request)
    runs = [name for name in notice.runs if visit.may(Right.TRIGGER, name)] if notice else []
    paused = dags.paused(visit, runs) if runs else ()
    shared = {"notice": notice, "offers": {name: name in paused for name in runs}, "may_browse": visit.may(Right.READ)}
    response = render(visit.request, template, may=cache(visit.may), **shared, **values)
    if notice:
        notices.clear(visit.request, response)
    return response


def render(request: Request, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    nonce, root = secrets.token_urlsafe(), request.scope["root_path"]
    policy = f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; "
    headers = {
        "Content-Security-Policy": policy + "form-action 'self'; frame-ancestors 'self'; base-uri 'none'",
        "Cache-Control": "no-store",
    }
    here = quote(local_path(request)) + (f"?{request.url.query}" if request.url.query else "")
    shared = {"nonce": nonce, "root": root, "airflow": root.rpartition("/")[0], "here": here, "notice": None}
    return HTMLResponse(_templates.get_template(f"{template}.html").render(shared | values), status, headers)


def local_path(request: Request) -> str:
    return str(request.scope["path"]).removeprefix(request.scope["root_path"])


def download(name: str, media_type: str, pieces: Callable[[Runtime], Iterable[str | bytes]]) -> StreamingResponse:
    """Stream a file. It has a runtime of its own, which lasts for as long as the download does."""

    def stream() -> Iterator[str | bytes]:
        with project.opened() as runtime:
            yield from pieces(runtime)

    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return StreamingResponse(stream(), headers=headers, media_type=media_type)


def list_download(name: str, lfns: Callable[[Runtime], Iterable[str]]) -> StreamingResponse:
    """Stream LFNs in the form that every command and form takes as a list."""

    def pieces(runtime: Runtime) -> Iterator[str]:
        return ("".join(f"{as_line(lfn)}\n" for lfn in some) for some in batched(lfns(runtime)))

    return download(name, "text/plain", pieces)
