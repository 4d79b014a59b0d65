"""The message that an action leaves for the next page. It travels in a cookie, so a reload does not repeat it."""

import json
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote

from fastapi import Request, Response
from pydantic import TypeAdapter, ValidationError

_COOKIE = "parcelflow_notice"
_MOST_RUNS = 8


class Notice(NamedTuple):
    said: str
    runs: list[str]  # the DAGs whose work the action has freed


_NOTICE = TypeAdapter(Notice)


def leave(request: Request, response: Response, notice: Notice) -> None:
    value = quote(json.dumps([notice.said, notice.runs[:_MOST_RUNS]]))
    response.set_cookie(_COOKIE, value, max_age=30, path=request.scope["root_path"] or "/", httponly=True)


def waiting(request: Request) -> Notice | None:
    """A page that refreshes itself, perhaps in another window, leaves the notice alone."""
    if _COOKIE in request.cookies and "x-refresh" not in request.headers:
        with suppress(ValidationError):
            return _NOTICE.validate_json(unquote(request.cookies[_COOKIE]))
    return None


def clear(request: Request, response: Response) -> None:
    response.delete_cookie(_COOKIE, path=request.scope["root_path"] or "/")
