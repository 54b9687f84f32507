"""The JSON API and the page, over the models named at start. Users' text is never logged."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from nextword.api import LanguageModel, load
from nextword.console import log, plain, to_json
from nextword.errors import UserError
from nextword.tasks.check import fix
from nextword.tasks.score import surprises
from nextword.web import schema

T = TypeVar("T")
LOOPBACK = ["localhost", "127.0.0.1", "[::1]"]
QUICK = 2000  # characters of context that are read without leaving the event loop


def make_app(models: Mapping[str, LanguageModel], hosts: Sequence[str] = LOOPBACK) -> FastAPI:
    problems: dict[int | str, Any] = {code: {"model": schema.Problem} for code in (400, 404, 422)}
    app = FastAPI(
        title="nextword",
        version=version("nextword"),
        docs_url=None,  # these two pages load their scripts from the internet
        redoc_url=None,
        responses=problems | {413: {"description": "The body is too large"}},
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=schema.MAX_BODY)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)
    facts = [{"name": name, **plain(model.info())} for name, model in models.items()]
    # Long work leaves the event loop to predictions, and generations hold up nothing else.
    readers, writers = ThreadPoolExecutor(2), ThreadPoolExecutor(2)

    def chosen(request: schema.Request) -> LanguageModel:
        name = next(iter(models)) if request.model is None else request.model
        if name not in models:
            raise HTTPException(404, "no model has that name; /api/models lists them")
        return models[name]

    async def aside(pool: Executor, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(pool.submit(work))

    @app.exception_handler(UserError)
    async def mistake(_: Request, error: UserError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        where = ascii(".".join(map(str, first["loc"][1:])) or "body")
        return JSONResponse({"detail": f"{where}: {first['msg']}"}, 422)

    @app.get("/api/models")
    async def list_models() -> list[dict[str, Any]]:
        """Each model's name, and what `nextword info` says of it."""
        return facts

    @app.post("/api/predict", response_model=schema.Predictions)
    async def predict(request: schema.Predict) -> Any:
        """The likeliest next words."""
        model = chosen(request)

        def work() -> Any:
            context = model.context(request.text)
            found = model.predict(context, request.top, request.prefix, request.ban)
            return {"context": request.text, "candidates": found, "unknown": context.prompt.unknown}

        quick = len(request.text) + 10 * len(request.ban) < QUICK
        return plain(work() if quick else await aside(readers, work))

    @app.post("/api/score", response_model=schema.Scores)
    async def score(request: schema.Score) -> Any:
        """The log-probability of each line and token."""
        model, text = chosen(request), request.text
        return plain(
            await aside(readers, lambda: {"lines": list(model.score_lines(text, request.context))})
        )

    @app.post("/api/surprise", response_model=schema.Surprises)
    async def surprise(request: schema.Read) -> Any:
        """Each token's place and log-probability, with text read as leniently as a prompt."""
        core = chosen(request).core
        return plain({"tokens": await aside(readers, lambda: surprises(core, request.text))})

    @app.post("/api/check", response_model=schema.Findings)
    async def check(request: schema.Check) -> Any:
        """Likely errors and their corrections."""
        model, text = chosen(request), request.text
        found = await aside(readers, lambda: model.check(text, request.threshold, request.allow))
        return plain({"errors": found, "fixed": fix(text, found)})

    @app.post("/api/similar", response_model=schema.Neighbours)
    async def similar(request: schema.Similar) -> Any:
        """The words whose vectors are nearest."""
        model = chosen(request)
        found = await aside(readers, lambda: model.similar(request.word, request.top))
        return plain({"neighbours": found})

    stream: Any = {200: {"content": {"application/x-ndjson": {}}}}

    @app.post("/api/generate", response_class=StreamingResponse, responses=stream)
    async def generate(request: schema.Generate) -> StreamingResponse:
        """Text to follow the prompt, as it is written: one `{"text": piece}` on each line."""
        model = chosen(request)
        how = request.model_dump(exclude={"model", "prompt"}, exclude_none=True)
        pieces: Iterator[str] = await aside(writers, lambda: model.stream(request.prompt, **how))

        async def lines() -> AsyncIterator[str]:
            while (piece := await aside(writers, lambda: next(pieces, None))) is not None:
                yield to_json({"text": piece}) + "\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    app.mount("/", StaticFiles(packages=[("nextword.web", "page")], html=True))
    return app


def serve(paths: Sequence[str], host: str, port: int, more_hosts: Sequence[str] = ()) -> None:
    if any("*" in name for name in more_hosts):
        raise UserError("--allow-host takes exact names; list each one")
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # requests are small, and want the other cores
    models: dict[str, LanguageModel] = {}
    for path in paths:
        name = Path(path).absolute().name
        models[f"{name}-{len(models) + 1}" if name in models else name] = model = load(path)
        model.predict("warm the model up")
    own = f"[{host}]" if ":" in host else host
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(
            f"cannot listen on {own}:{port} ({error}); change --host or --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    app = make_app(models, [*LOOPBACK, own, *more_hosts])
    log.info(f"Serving {', '.join(models)} at http://{own}:{listener.getsockname()[1]}/")
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
