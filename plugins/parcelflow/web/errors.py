"""Every error is a page that keeps what was typed or, in the API, a JSON object with a `detail`."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from airflow.api_fastapi.app import get_auth_manager
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from parcelflow.model.errors import NotFoundError, ParcelflowError, UnknownTransformationError, UsageError
from parcelflow.model.units import show_size
from parcelflow.web import api, forms
from parcelflow.web.rendering import local_path, render

_BAD_TOKEN = "Invalid JWT token"  # Airflow answers this with 403, and an expired one with 401


def handle_in(app: FastAPI) -> None:
    app.middleware("http")(_guard)
    for kind in (HTTPException, RequestValidationError, ParcelflowError, Exception):
        app.add_exception_handler(kind, _answer)


async def _guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    """Refuse a change before its body is read."""
    if request.method != "GET" and _is_from_elsewhere(request):
        return _refusal(request, 403, "a change must come from Airflow's own pages")
    if int(request.headers.get("content-length", 0)) > forms.MOST_BYTES:
        limit = show_size(forms.MOST_BYTES)
        return _refusal(request, 413, f"at most {limit} can be sent at once; split the list, or stage a folder")
    return await proceed(request)


def _is_from_elsewhere(request: Request) -> bool:
    """Airflow accepts its login cookie from any site's form."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    return site != "same-origin" and bool(site or (origin and urlsplit(origin).netloc != request.headers.get("host")))


def _answer(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException() if error.status_code == 401 or error.detail == _BAD_TOKEN:
            return _refusal(request, 401, "you are not logged in, or your login has expired")
        case HTTPException(status_code=404):
            return _refusal(request, 404, "there is no page at this address")
        case HTTPException(status_code=405):
            return _refusal(request, 405, f"this address does not answer {request.method}")
        case HTTPException():
            return _refusal(request, error.status_code, error.detail)
        case RequestValidationError():
            causes = (f"{'.'.join(map(str, one['loc'][1:])) or 'the body'}: {one['msg']}" for one in error.errors()[:5])
            return _refusal(request, 422, "\n".join(causes))
        case UnknownTransformationError():
            return _refusal(request, 404, "there is no transformation of that name")
        case NotFoundError():
            return _refusal(request, 404, str(error))
        case UsageError():
            return _refusal(request, 400, str(error))
        case ParcelflowError():
            return _refusal(request, 503, str(error))
    return _refusal(request, 500, "parcelflow has failed unexpectedly; the API server's log says where")


def _refusal(request: Request, status: int, cause: str) -> Response:
    if local_path(request).startswith(f"{api.PREFIX}/"):
        return JSONResponse({"detail": cause}, status)
    typed = getattr(request.state, "typed", None)
    return render(
        request,
        "error",
        status,
        cause=cause,
        typed=typed,
        back=forms.within((typed or {}).get("back") or _page_before(request)),
        is_after_form=request.method != "GET",
        login=get_auth_manager().get_url_login() if status == 401 else None,
        may_pass=request.method == "GET" and status in (401, 503),
    )


def _page_before(request: Request) -> str:
    before, root = urlsplit(request.headers.get("referer", "")), request.scope["root_path"]
    if not before.path.startswith(f"{root}/") or before.path == request.url.path:
        return "/"
    return before.path.removeprefix(root) + (f"?{before.query}" if before.query else "")
