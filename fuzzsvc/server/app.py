"""The application: REST routes, pages and static files behind one guard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from fuzzsvc.jobs.service import Service
from fuzzsvc.server import errors, openapi, static
from fuzzsvc.server.api import campaigns, exports, findings, jobs, models, monitoring, status
from fuzzsvc.server.guard import Guard
from fuzzsvc.server.pages import campaigns as campaign_pages
from fuzzsvc.server.pages import findings as finding_pages
from fuzzsvc.server.pages import jobs as job_pages
from fuzzsvc.server.pages import models as model_pages
from fuzzsvc.server.pages import sign_in
from fuzzsvc.server.pages import status as status_pages
from fuzzsvc.server.routing import JsonResponse
from fuzzsvc.settings import Settings


def create_app(settings: Settings) -> FastAPI:
    """Opens and migrates the database. The scheduler and the workers are `serve`'s to start."""
    service = Service(settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        service.close()

    app = FastAPI(
        title="fuzzsvc",
        version=version("fuzzsvc"),
        description=openapi.DESCRIPTION,
        lifespan=lifespan,
        default_response_class=JsonResponse,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own pages load from a CDN.
        docs_url=None,
        redoc_url=None,
    )
    app.state.service = service
    app.add_middleware(Guard, settings=settings, database=service.database)
    for kind in errors.HANDLED:
        app.add_exception_handler(kind, errors.answer)
    # Exports come before findings, whose `{id}` would take `export.csv`.
    for api in (jobs, exports, findings, models, campaigns, status, monitoring):
        app.include_router(api.router, responses=errors.DOCUMENTED)
    for pages in (status_pages, finding_pages, job_pages, model_pages, campaign_pages, sign_in):
        app.include_router(pages.router, include_in_schema=False)
    app.mount(static.ADDRESS, static.LastingFiles(directory=static.FOLDER))
    app.mount("/static", StaticFiles(directory=static.FOLDER))
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    openapi.complete(app)
    return app
