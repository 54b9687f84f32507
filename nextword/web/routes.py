"""The routes of the JSON API. Users' text is never logged."""

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse

from nextword.api import LanguageModel
from nextword.console import plain, to_json
from nextword.tasks.complete import continue_text
from nextword.tasks.complete.prose import as_training_lines
from nextword.tasks.context import read_contexts
from nextword.tasks.generate import GenerationConfig
from nextword.tasks.predict import predict_batch
from nextword.tasks.proofread import apply_fixes
from nextword.tasks.score import surprises
from nextword.web import schema
from nextword.web.sessions import Client, Sessions
from nextword.web.workers import Batcher, in_thread

LONGEST_BATCHED = 500  # characters of context that are read without leaving the event loop
BATCH_SIZE = 64
THREADS = 2  # for each kind of work, so that no kind holds up another
STREAM: dict[str, Any] = dict(
    response_class=StreamingResponse, responses={200: {"content": {"application/x-ndjson": {}}}}
)


class Models(dict[str, LanguageModel]):
    """The served models, by name."""

    def chosen(self, request: schema.Request) -> LanguageModel:
        name = next(iter(self)) if request.model is None else request.model
        if name not in self:
            raise HTTPException(404, "no model has that name; /api/models lists them")
        return self[name]


def add_routes(app: FastAPI, served: Mapping[str, LanguageModel]) -> None:
    models = Models(served)
    facts = [{"name": name, **plain(model.info())} for name, model in models.items()]
    for add in (_add_prediction, _add_completion, _add_reading, _add_generation):
        add(app, models)

    @app.get("/api/models")
    async def list_models() -> list[dict[str, Any]]:
        """Each model's name, and what `nextword info` says of it."""
        return facts


def _add_prediction(app: FastAPI, models: Models) -> None:
    pool = ThreadPoolExecutor(THREADS)

    def answer_all(model: LanguageModel, requests: Sequence[schema.Predict]) -> list[Any]:
        contexts = read_contexts(model.core, [request.text for request in requests])
        found = predict_batch(contexts, max(request.top for request in requests))
        return [
            (context, candidates[: request.top])
            for request, context, candidates in zip(requests, contexts, found, strict=True)
        ]

    def answer_one(model: LanguageModel, request: schema.Predict) -> Any:
        context = model.context(request.text)
        return context, model.predict(context, request.top, request.prefix, request.ban)

    batchers = {
        id(model): Batcher(functools.partial(answer_all, model), BATCH_SIZE)
        for model in models.values()
    }

    @app.post("/api/predict", response_model=schema.Predictions)
    async def predict(request: schema.Predict, http: Request) -> JSONResponse:
        """The likeliest next words."""
        model = models.chosen(request)
        if request.prefix or request.ban or len(request.text) > LONGEST_BATCHED:
            context, found = await in_thread(pool, http, lambda: answer_one(model, request))
        else:
            context, found = await batchers[id(model)].ask(request)
        candidates = [{"word": word, "prob": prob} for word, prob in found]
        unknown = context.prompt.unknown
        return JSONResponse({"context": request.text, "candidates": candidates, "unknown": unknown})


def _add_completion(app: FastAPI, models: Models) -> None:
    pool, sessions = ThreadPoolExecutor(THREADS), Sessions()

    async def in_turn(client: Client, http: Request, work: Callable[[], Any]) -> Any:
        def locked() -> Any:
            with client.lock:
                return work()

        return await in_thread(pool, http, locked)

    @app.post("/api/sessions", response_model=schema.NewSession)
    async def new_session(request: schema.Request) -> Any:
        """Start a session with a model. Its id is a secret, since it gives a user's words."""
        return {"session": sessions.open(models.chosen(request).session())}

    @app.post("/api/complete", response_model=schema.Completions)
    async def complete(request: schema.Complete, http: Request) -> Any:
        """Edits that complete the word at the caret. Without a session, nothing is kept."""
        if request.session is None:
            client = Client(models.chosen(request).session())
        else:
            client = sessions[request.session]

        def work() -> Any:
            text = client.edit(request.keep, request.text)
            return client.session.complete(text, request.top, request.caret, request.finished)

        return plain({"completions": await in_turn(client, http, work)})

    @app.post("/api/learn", response_model=schema.Learnt)
    async def learn(request: schema.Learn, http: Request) -> Any:
        """Teach a session a finished text."""
        client = sessions[request.session]
        await in_turn(client, http, lambda: client.learn(request.text))
        return {"characters": len(request.text)}

    @app.post("/api/forget", response_model=schema.Forgotten)
    async def forget(request: schema.Forget, http: Request) -> Any:
        """Erase a word from what a session was taught."""
        client = sessions[request.session]
        was_known = await in_turn(client, http, lambda: client.session.forget(request.word))
        return {"forgotten": was_known}


def _add_reading(app: FastAPI, models: Models) -> None:
    pool = ThreadPoolExecutor(THREADS)

    @app.post("/api/score", response_model=schema.Scores)
    async def score(request: schema.Score, http: Request) -> Any:
        """The log-probability of each line and token."""
        model, text, context = models.chosen(request), request.text, request.context
        lines = await in_thread(pool, http, lambda: list(model.score_lines(text, context)))
        return plain({"lines": lines})

    @app.post("/api/surprise", response_model=schema.Surprises)
    async def surprise(request: schema.Read, http: Request) -> Any:
        """Each token's place and log-probability, with text read as leniently as a prompt."""
        core = models.chosen(request).core
        text = as_training_lines(core, request.text) if request.prose else request.text
        return plain({"tokens": await in_thread(pool, http, lambda: surprises(core, text))})

    @app.post("/api/check", response_model=schema.Findings)
    async def check(request: schema.Check, http: Request) -> Any:
        """Likely errors and their corrections."""
        model, text = models.chosen(request), request.text
        work = functools.partial(model.check, text, request.threshold, request.allow)
        found = await in_thread(pool, http, work)
        return plain({"errors": found, "fixed": apply_fixes(text, found, request.fix_all)})

    @app.post("/api/similar", response_model=schema.Neighbours)
    async def similar(request: schema.Similar, http: Request) -> Any:
        """The words whose vectors are nearest."""
        model = models.chosen(request)
        found = await in_thread(pool, http, lambda: model.similar(request.word, request.top))
        return plain({"neighbours": found})


def _add_generation(app: FastAPI, models: Models) -> None:
    pool = ThreadPoolExecutor(THREADS)

    async def streamed(http: Request, begin: Callable[[], Iterator[str]]) -> StreamingResponse:
        """Each piece is a job of its own, so the work ends when the client hangs up."""
        pieces = await in_thread(pool, http, begin)

        async def lines() -> AsyncIterator[str]:
            while (piece := await asyncio.wrap_future(pool.submit(next, pieces, None))) is not None:
                yield to_json({"text": piece}) + "\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    def settings(request: schema.Sampling) -> dict[str, Any]:
        return request.model_dump(exclude={"model", "prompt", "text"}, exclude_none=True)

    @app.post("/api/generate", **STREAM)
    async def generate(request: schema.Generate, http: Request) -> StreamingResponse:
        """Text to follow the prompt, as it is written: one `{"text": piece}` on each line."""
        model = models.chosen(request)
        return await streamed(http, lambda: model.stream(request.prompt, **settings(request)))

    @app.post("/api/continue", **STREAM)
    async def write_on(request: schema.Continue, http: Request) -> StreamingResponse:
        """As /api/generate, for a text box: a half-typed word is finished first."""
        core, config = models.chosen(request).core, GenerationConfig(**settings(request))
        return await streamed(http, lambda: continue_text(core, request.text, config))
