"""The HTTP server: the JSON API and the page, over the models named at start."""

import contextlib
import gc
import os
import socket
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect

from nextword.api import LanguageModel, load
from nextword.console import log
from nextword.errors import UserError
from nextword.models.base import Sequences
from nextword.web import schema
from nextword.web.routes import add_routes

LOOPBACK = ["localhost", "127.0.0.1", "[::1]"]
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
CLIENT_CLOSED_REQUEST = 499
WARM_UP_TOKENS = 2000


class Page(StaticFiles):
    """The page's files. Python would take their media types from the Windows registry, where
    `.js` is often `text/plain`, and a browser refuses a module of that type."""

    def file_response(self, full_path: Any, *args: Any, **options: Any) -> Response:
        response = super().file_response(full_path, *args, **options)
        if media_type := MEDIA_TYPES.get(Path(full_path).suffix):
            response.headers["Content-Type"] = f"{media_type}; charset=utf-8"
        response.headers["Cache-Control"] = "no-cache"  # never mix the modules of two versions
        return response


def make_app(models: Mapping[str, LanguageModel], hosts: Sequence[str] = LOOPBACK) -> FastAPI:
    """The ASGI application, which answers only to the host names in `hosts`."""
    problems: dict[int | str, Any] = {
        status: {"model": schema.Problem} for status in (400, 404, 410, 422)
    }
    app = FastAPI(
        title="nextword",
        version=version("nextword"),
        docs_url=None,  # these two pages load their scripts from the internet
        redoc_url=None,
        responses=problems | {413: {"description": "The body is too large"}},
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=schema.MAX_BODY)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)

    @app.exception_handler(UserError)
    async def mistake(_: Request, error: UserError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        where = ascii(".".join(map(str, first["loc"][1:])) or "body")
        return JSONResponse({"detail": f"{where}: {first['msg']}"}, 422)

    @app.exception_handler(ClientDisconnect)
    async def hung_up(_: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=CLIENT_CLOSED_REQUEST)

    add_routes(app, models)
    app.mount("/", Page(packages=[("nextword.web", "page")], html=True))
    return app


def serve(paths: Sequence[str], host: str, port: int, more_hosts: Sequence[str] = ()) -> None:
    """Serve the models at `paths` until the process is interrupted."""
    if any("*" in name for name in more_hosts):
        raise UserError("--allow-host takes exact names; list each one")
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # requests are small, and want the other cores
    models = _load_models(paths)
    is_ipv6 = ":" in host
    url_host = f"[{host}]" if is_ipv6 else host
    try:
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(
            f"cannot listen on {url_host}:{port} ({error}); change --host or --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    app = make_app(models, [*LOOPBACK, url_host, *more_hosts])
    gc.freeze()  # the collector need not look through the libraries and vocabularies again
    log.info(f"Serving {', '.join(models)} at http://{url_host}:{listener.getsockname()[1]}/")
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


def _load_models(paths: Sequence[str]) -> dict[str, LanguageModel]:
    """By their folders' names, each warmed up so that the first request is not slow."""
    models: dict[str, LanguageModel] = {}
    for path in paths:
        name = Path(path).absolute().name
        if name in models:
            name = f"{name}-{len(models) + 1}"
        models[name] = load(path)
        _warm_up(models[name])
    return models


def _warm_up(model: LanguageModel) -> None:
    """Build the model's word tables, and score enough to load a count model's compiled code."""
    model.session().complete("warm the modle")
    model.core.logprobs(Sequences.of([[model.core.vocab.eos] * WARM_UP_TOKENS]))
