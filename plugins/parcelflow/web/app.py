"""The application that Airflow's API server mounts."""

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse

from parcelflow.model.errors import ParcelflowError, UsageError
from parcelflow.web import changes, overview, tab
from parcelflow.web.rendering import render

app = FastAPI(openapi_url=None)  # FastAPI's own pages would need no login
for module in (overview, tab, changes):
    app.include_router(module.router)


@app.exception_handler(tab.NotOursError)
def _not_ours(request: Request, _error: Exception) -> HTMLResponse:
    return render(request, "notice", text="This DAG is not a parcelflow transformation.", lasting=True)


@app.exception_handler(ParcelflowError)
def _trouble(request: Request, error: Exception) -> HTMLResponse:
    code = 400 if isinstance(error, UsageError) else 503
    return render(request, "notice", code, text=str(error), lasting=request.method != "GET")
