"""The HTTP API, from a server that is a process of its own and from one that tests can stall."""

import asyncio
import json
import mimetypes
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from conftest import ROOT
from served import count_model, serving

import nextword
from nextword.tasks import complete, predict, proofread, score, vectors
from nextword.web import routes, schema, sessions
from nextword.web.workers import Batcher

PATIENCE = 20  # seconds


@pytest.fixture(scope="module")
def address(models, tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    command = [sys.executable, "-m", "nextword", "serve", "--port", "0", models("gru")]
    command += [count_model(root / "中文", "小猫喜欢鱼\n"), "--allow-host", "lm.example"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8", cwd=ROOT) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
        finally:
            server.terminate()
        assert "private" not in (log := server.stderr.read()) and "Traceback" not in log


@pytest.fixture
def client(address):
    with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
        yield client


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (schema.Candidate, predict.Candidate),
        (schema.Completion, complete.Completion),
        (schema.LineScore, score.Score),
        (schema.Surprise, score.Surprise),
        (schema.Finding, proofread.Finding),
        (schema.Correction, proofread.Correction),
        (schema.Neighbour, vectors.Neighbour),
    ],
)
def test_an_answer_has_every_field_of_its_result(answer, result):
    assert tuple(answer.model_fields) == result._fields


def test_the_api_answers_as_python_does(client, models):
    model = nextword.load(models("gru"))
    answer = client.post("/api/predict", json={"text": "private the cat often", "top": 2}).json()
    assert answer["unknown"] == ["private"]
    expected = dict(model.predict("private the cat often", 2))
    assert {c["word"]: c["prob"] for c in answer["candidates"]} == pytest.approx(expected, abs=1e-5)

    lines = client.post("/api/score", json={"text": "the cat\n\nprivate"}).json()["lines"]
    assert len(lines) == 3
    assert lines[0]["logprob"] == pytest.approx(model.score("the cat").logprob, abs=1e-4)
    checked = client.post("/api/check", json={"text": "the owl oftn", "fix_all": True}).json()
    assert checked["fixed"] == "the owl often"
    edits = client.post("/api/complete", json={"text": "the owl often h"}).json()["completions"]
    expected = model.session().complete("the owl often h")
    assert [(e["text"], e["start"], e["end"]) for e in edits] == [e[:3] for e in expected]

    with client.stream("POST", "/api/generate", json={"prompt": "the", "seed": 1}) as response:
        pieces = [json.loads(line)["text"] for line in response.iter_lines()]
    assert pieces == list(model.stream("the", seed=1))
    assert "/api/generate" in client.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("predict", {"text": "a" * 20_001}, 422),
        ("predict", {"text": "a" * 300_000}, 413),
        ("predict", {"text": "\ud800"}, 422),
        ("predict", {"text": "a", "model": "../中文"}, 404),
        ("check", {"text": "a", "threshold": float("nan")}, 422),
        ("generate", {"beam_size": 21}, 422),
        ("generate", {"min_length": 9, "max_length": 3}, 400),
        ("similar", {"word": "鱼", "model": "中文"}, 400),
        ("complete", {"text": "the", "caret": 4}, 400),
        ("complete", {"text": "the", "keep": 1}, 400),
        ("complete", {"text": "the", "session": "made up"}, 410),
        ("learn", {"text": "the"}, 422),
    ],
)
def test_bad_requests_get_a_4xx(client, route, body, status):
    headers = {"Content-Type": "application/json"}
    assert (
        client.post(f"/api/{route}", content=json.dumps(body), headers=headers).status_code
        == status
    )


def test_only_its_own_host_names_are_answered_and_no_path_is_shown(client, models):
    statuses = [
        client.get("/", headers={"Host": h}).status_code
        for h in ("localhost", "lm.example", "other.example")
    ]
    assert statuses == [200, 200, 400]
    assert models("gru").parent.parent.name not in client.get("/api/models").text


def test_simultaneous_predictions_each_get_their_own_answer(client, models):
    model = nextword.load(models("gru"))
    texts = ["", "the", "the cat often", "the big dog never", "the owl often hoots at"] * 6
    bodies = [{"text": text, "top": 1 + n % 4} for n, text in enumerate(texts)]
    with ThreadPoolExecutor(len(bodies)) as pool:
        answers = pool.map(lambda body: client.post("/api/predict", json=body).json(), bodies)
    for body, answer in zip(bodies, answers, strict=True):
        found = {candidate["word"]: candidate["prob"] for candidate in answer["candidates"]}
        assert found == pytest.approx(dict(model.predict(**body)), abs=1e-5)


def test_questions_asked_together_share_a_call_and_fail_alone():
    calls = []

    def inverses(numbers):
        calls.append(numbers)
        return [1 / number for number in numbers]

    async def ask():
        batcher = Batcher(inverses, size=3)
        return await asyncio.gather(*map(batcher.ask, [1, 2, 4, 0, 5]), return_exceptions=True)

    *first, failed, last = asyncio.run(ask())
    assert (first, type(failed), last) == ([1, 0.5, 0.25], ZeroDivisionError, 0.2)
    assert calls[:2] == [[1, 2, 4], [0, 5]]


def offered(client, **body):
    return [edit["text"] for edit in client.post("/api/complete", json=body).json()["completions"]]


def test_no_clients_words_reach_another(client):
    ann, bob = (client.post("/api/sessions", json={}).json()["session"] for _ in range(2))
    client.post("/api/learn", json={"session": ann, "text": "the private Zorblax"})
    assert "Quillon" in offered(client, text="the Quillon and Qu")
    assert "Zorblax" in offered(client, text="the Zo", session=ann)
    assert offered(client, text="the Zo", session=bob) == offered(client, text="the Zo") == []
    assert offered(client, text="the Qu") == []
    assert client.post("/api/forget", json={"session": ann, "word": "zorblax"}).json()["forgotten"]
    assert offered(client, text="the Zo", session=ann) == []


def test_a_session_takes_only_what_changed(client):
    session = client.post("/api/sessions", json={}).json()["session"]
    offered(client, session=session, text="😀 Quillon and the cat")
    change = {"session": session, "keep": 14, "text": "Qu"}
    [edit, *_] = client.post("/api/complete", json=change).json()["completions"]
    assert (edit["text"], edit["start"], edit["end"]) == ("Quillon", 14, 16)


@pytest.fixture
def local(models):
    """A model, and a client of a server in this process that serves it."""
    model = nextword.load(models("counts"))
    with (
        serving({"counts": model}) as address,
        httpx.Client(base_url=address, timeout=PATIENCE, trust_env=False) as client,
    ):
        yield model, client


def test_a_prediction_is_answered_in_the_middle_of_a_generation(local, monkeypatch):
    model, client = local
    predicted = threading.Event()

    def stream(prompt, **settings):
        yield "first"
        yield "after the prediction" if predicted.wait(PATIENCE / 2) else "gave up waiting"

    monkeypatch.setattr(model, "stream", stream)
    with client.stream("POST", "/api/generate", json={}) as response:
        pieces = (json.loads(line)["text"] for line in response.iter_lines())
        assert next(pieces) == "first"
        assert client.post("/api/predict", json={"text": "the"}).status_code == 200
        predicted.set()
        assert next(pieces) == "after the prediction"


def test_cancelled_requests_are_not_run(local, monkeypatch):
    model, client = local
    checked, go_on = [], threading.Event()

    def check(text, *settings):
        checked.append(text)
        go_on.wait(PATIENCE)
        return []

    monkeypatch.setattr(model, "check", check)
    for text in ["running"] * routes.THREADS + ["queued"] * 3:
        with pytest.raises(httpx.ReadTimeout):
            client.post("/api/check", json={"text": text}, timeout=httpx.Timeout(9, read=0.2))
    client.get("/api/models")  # by now the server has seen the last client hang up
    go_on.set()
    client.post("/api/check", json={"text": "wanted"})
    assert checked == ["running"] * routes.THREADS + ["wanted"]


def test_the_longest_unused_session_makes_room(local, monkeypatch):
    _, client = local
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 2)
    first, second = (client.post("/api/sessions", json={}).json() for _ in range(2))
    client.post("/api/complete", json=first | {"text": "the"})
    client.post("/api/sessions", json={})
    answers = [client.post("/api/complete", json=one | {"text": "the"}) for one in (first, second)]
    assert [answer.status_code for answer in answers] == [200, 410]


def test_the_pages_media_types_do_not_depend_on_the_system(local, monkeypatch):
    _, client = local
    mimetypes.init()
    for suffix in (".js", ".css", ".html"):  # as a Windows registry may have it
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_type("page.js")[0] == "text/plain"
    types = [client.get(path).headers["Content-Type"] for path in ("/page.js", "/page.css", "/")]
    assert types == [f"text/{kind}; charset=utf-8" for kind in ("javascript", "css", "html")]
