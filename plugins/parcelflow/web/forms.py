"""What a form sends, and the redirect that answers it."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from tempfile import NamedTemporaryFile
from typing import Annotated, TypeVar
from urllib.parse import quote

from fastapi import Depends, Request
from fastapi.responses import RedirectResponse
from starlette.datastructures import UploadFile

from parcelflow.model.errors import ConfigError, UsageError
from parcelflow.service.data.lists import lfns_in
from parcelflow.web import notices

T = TypeVar("T")

MOST_BYTES = 100_000_000


@dataclass(frozen=True)
class Form:
    request: Request
    typed: dict[str, str]
    upload: UploadFile | None

    def __getitem__(self, name: str) -> str:
        return self.typed.get(name, "")

    def parsed(self, name: str, parse: Callable[[str], T]) -> T | None:
        """Return None for a field that was left empty."""
        try:
            return parse(text) if (text := self[name].strip()) else None
        except ValueError as error:
            raise UsageError(str(error)) from None

    @contextmanager
    def listed(self) -> Iterator[Callable[[], Iterator[str]]]:
        """Yield a function that reads the LFNs of the pasted or uploaded list, as often as it is called."""
        if self.upload and self["files"].strip():
            raise UsageError("there is both a pasted list and an uploaded one; empty the box to use the upload")
        if not (self.upload or self["files"].strip()):
            raise UsageError("say which files: either paste a list, or choose a file")
        name = self.upload.filename or "" if self.upload else "the list"
        suffix = PurePath(name).suffix.lower()
        with NamedTemporaryFile(suffix=suffix if suffix in (".gz", ".bz2") else "") as spool:
            if self.upload:
                shutil.copyfileobj(self.upload.file, spool)
            else:
                spool.write(f"{self['files']}\n".encode())
            spool.flush()
            try:
                yield lambda: lfns_in(spool.name, Path())
            except ConfigError as error:
                raise UsageError(str(error).replace(spool.name, name)) from None

    def done(self, said: str, runs: Iterable[str] = (), to: str | None = None) -> RedirectResponse:
        """Send the browser back to the page that it came from. That says `said`, and offers to run those DAGs."""
        response = RedirectResponse(self.request.scope["root_path"] + within(to or self["back"]), 303)
        notices.leave(self.request, response, notices.Notice(said, list(runs)))
        return response


def within(address: str) -> str:
    """Return the address of one of our pages, and that of the overview in place of any other."""
    is_ours = address.startswith("/") and not any(step in address.partition("?")[0].lower() for step in _WAYS_OUT)
    return quote(address, safe="/?&=%+") if is_ours else "/"


_WAYS_OUT = ("/../", "%2e", "//")


async def _form(request: Request) -> Form:
    """Keep what was typed in the request too, so that an error page can show it again.

    The button of a remedy has its fields in its address.
    """
    sent = await request.form(max_part_size=MOST_BYTES)
    typed = {**request.query_params, **{name: value for name, value in sent.items() if isinstance(value, str)}}
    request.state.typed = typed
    upload = sent.get("upload")
    return Form(request, typed, upload if isinstance(upload, UploadFile) and upload.filename else None)


Sent = Annotated[Form, Depends(_form)]
"""In a route it comes before the visitor, so that the form is read even if the login has expired."""
