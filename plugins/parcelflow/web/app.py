"""The application that Airflow's API server mounts."""

from fastapi import FastAPI

from parcelflow.web import api, changes, data, errors, files, overview, report, staging, storage, tab

app = FastAPI(openapi_url=None, redirect_slashes=False)  # FastAPI's own pages would need no login
errors.handle_in(app)

PAGES = [module.router for module in (overview, data, files, storage, report, tab, staging, changes)]
for router in (*PAGES, api.router, api.description):
    app.include_router(router)
