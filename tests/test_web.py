"""The server as a process of its own, through HTTP and through a real browser."""

import json
import os
import re
import shutil
import subprocess
import sys

import httpx
import pytest
from conftest import ROOT

import lm_count
import nextword

MARKUP = "<img/src=x/onerror=document.title=1>"


@pytest.fixture(scope="module")
def address(models, tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    (root / "markup.txt").write_text(f"say {MARKUP}\n")
    lm_count.train(
        lm_count.Settings(train=root / "markup.txt", out=root / "markup", tokenizer="space")
    )
    lm_count.train(lm_count.Settings(train=ROOT / "data/sample.zh.txt", out=root / "中文"))
    command = [sys.executable, "-m", "nextword", "serve", "--port", "0", models("gru")]
    command += [root / "中文", root / "markup", "--allow-host", "lm.example"]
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


def test_the_api_answers_as_python_does(client, models):
    model = nextword.load(models("gru"))
    answer = client.post("/api/predict", json={"text": "private the cat often", "top": 2}).json()
    assert answer["unknown"] == ["private"]
    expected = dict(model.predict("private the cat often", 2))
    assert {c["word"]: c["prob"] for c in answer["candidates"]} == pytest.approx(expected, abs=1e-5)

    lines = client.post("/api/score", json={"text": "the cat\n\nprivate"}).json()["lines"]
    assert len(lines) == 3
    assert lines[0]["logprob"] == pytest.approx(model.score("the cat").logprob, abs=1e-4)
    assert (
        client.post("/api/check", json={"text": "the owl oftn"}).json()["fixed"] == "the owl often"
    )

    with client.stream("POST", "/api/generate", json={"prompt": "the", "seed": 1}) as response:
        pieces = [json.loads(line)["text"] for line in response.iter_lines()]
    assert pieces == list(model.stream("the", seed=1))
    assert "/api/generate" in client.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("predict", {"text": "a" * 20_001}, 422),
        ("predict", {"text": "a" * 300_000}, 413),
        ("predict", {"text": "a" * 15_000}, 400),
        ("predict", {"text": "\ud800"}, 422),
        ("predict", {"text": "a", "model": "../markup"}, 404),
        ("check", {"text": "a", "threshold": float("nan")}, 422),
        ("generate", {"beam_size": 21}, 422),
        ("generate", {"min_length": 9, "max_length": 3}, 400),
        ("similar", {"word": "say", "model": "markup"}, 400),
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


def test_a_prediction_is_answered_in_the_middle_of_a_generation(client):
    body = {"lines": 20, "min_length": 500, "max_length": 500, "temperature": 50}
    with client.stream("POST", "/api/generate", json=body) as response:
        lines = response.iter_lines()
        next(lines)
        assert client.post("/api/predict", json={"text": "the"}).status_code == 200
        assert next(lines)


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not path:
        pytest.skip("Chromium is not on PATH, and CHROMIUM is not set")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path), expect


@pytest.fixture
def page(browser, address):
    page, trouble = browser[0].new_page(viewport={"width": 360, "height": 740}), []
    page.on("pageerror", trouble.append)
    page.on("request", lambda r: r.url.startswith(address) or trouble.append(r.url))
    page.goto(address)
    page.wait_for_selector("#suggestions button")
    page.expect = lambda selector: browser[1](page.locator(selector))
    yield page
    assert not trouble
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.close()


def test_the_page_by_keyboard_alone(page):
    page.keyboard.type("the owl oftn h")
    page.expect("#suggestions button span").to_have_count(2)
    page.expect("#suggestions [aria-current=true]").to_contain_text("hoots")
    page.keyboard.press("Tab")
    page.expect("#text").to_have_value("the owl oftn hoots ")
    page.expect("#shaded .unknown").to_have_text("oftn")
    for key in ("Escape", "Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.expect("#findings del").to_have_text("oftn")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.expect("#text").to_have_value("the owl often hoots ")


def test_generation_neighbours_and_the_curve(page):
    page.fill("#text", "😀 the dog often")
    page.click("#generate")
    page.expect("#text").to_have_value(re.compile(r"😀 the dog often \w+.*\n"))
    page.expect("#shaded span >> nth=2").to_have_text("dog")
    page.fill("#word", "often")
    page.press("#word", "Enter")
    page.expect("#neighbours span >> nth=0").to_have_text("never")
    page.expect("#curve circle").to_have_count(2)


def test_a_chinese_input_method_is_not_interrupted(page):
    page.select_option("#model", "中文")
    page.focus("#text")
    session, asked = page.context.new_cdp_session(page), []
    page.on("request", lambda request: asked.append(request.post_data))
    session.send("Input.imeSetComposition", dict(text="xiaomao", selectionStart=7, selectionEnd=7))
    session.send("Input.insertText", {"text": "小猫"})
    page.expect("#suggestions [aria-current=true]").to_contain_text("喜")
    page.keyboard.press("Tab")
    page.expect("#text").to_have_value("小猫喜")
    assert not any("xiao" in body for body in asked)


def test_typed_text_and_vocabulary_words_stay_text(page):
    page.select_option("#model", "markup")
    page.fill("#text", "<b>x</b> say ")
    page.expect("#suggestions [aria-current=true] span").to_have_text(MARKUP)
    page.expect("#shaded").to_have_text("<b>x</b> say")
    assert page.locator("img, b").count() == 0 and page.title() == "nextword"
