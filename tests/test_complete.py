"""Completion: exact edits, learning, and profiles."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, script
from hypothesis import given
from hypothesis import strategies as st
from served import LETTERS, count_model

import nextword
from nextword.errors import UserError
from nextword.tasks.complete import continue_text
from nextword.tasks.complete.profile import FILE_NAME, Profile
from nextword.tasks.generate import GenerationConfig

CHINESE = "我们喜欢北京的秋天。\n他们喜欢上海的春天。\n北京大学在北京。\n"
RECIPES = {
    "words": (LETTERS * 5, dict(tokenizer="words")),
    "char": (LETTERS * 5, dict(tokenizer="char", order=12)),
    "subword": (LETTERS * 5, dict(tokenizer="subword", vocab_max_size=340, order=8)),
    "lowercase": (LETTERS * 5, dict(tokenizer="words", lowercase=True)),
    "capitals": (LETTERS.upper() * 5, dict(tokenizer="words")),
    "french": ("Il est dans l'école.\nElle aime l'hiver.\n" * 5, dict(tokenizer="words")),
    "zh-char": (CHINESE * 5, dict(tokenizer="char")),
    "zh-words": (CHINESE * 5, dict(tokenizer="zh-words")),
    "zh-subword": (CHINESE * 5, dict(tokenizer="subword", vocab_max_size=290)),
}
ENGLISH = ["words", "char", "subword"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root, loaded = tmp_path_factory.mktemp("typing"), {}

    def model(name="words"):
        if name not in loaded:
            text, settings = RECIPES[name]
            loaded[name] = nextword.load(count_model(root / name, text, **settings))
        return loaded[name]

    return model


def results(session, typed, **options):
    """The text after each edit. A | in `typed` marks the caret."""
    text, caret = typed.replace("|", ""), typed.find("|") if "|" in typed else None
    edits = session.complete(text, caret=caret, **options)
    return [text[: edit.start] + edit.text + text[edit.end :] for edit in edits]


def words(session, text, **options):
    return [edit.text for edit in session.complete(text, **options)]


@pytest.mark.parametrize("name", ENGLISH)
@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("It was a very beau", "It was a very beautiful"),
        ("It was a very ", "It was a very beautiful"),
        ("I am cold,", "I am cold, wet"),
        ('She said, "', 'She said, "I'),
        ("We took the train to lon", "We took the train to London"),
        ("We took the train to LON", "We took the train to LONDON"),
        ("It was a very Beau", "It was a very Beautiful"),
        ("a very beau|tiful day", "a very beautiful day"),
        ("a very beau|tful day", "a very beautiful day"),
        ("The wind blew the |door open.", "The wind blew the big door open."),
        ("The wind blew the bi|door open.", "The wind blew the big door open."),
        ("the train to Lon|don's end", "the train to London's end"),
        ("I am co|, wet", "I am cold, wet"),
        ("the report by e-", "the report by e-mail"),
        ("a half-beau", "a half-beautiful"),
        ("that they don’", "that they don’t"),
        ("THE TRAIN TO L", "THE TRAIN TO LONDON"),
        ("I am cold. Pl", "I am cold. Please"),
        ("😀 a very baeut", "😀 a very beautiful"),
        ("if you have any qestio", "if you have any questions"),
        ("if you have any wuest", "if you have any questions"),
    ],
)
def test_the_best_edit_has_the_right_word_case_and_spaces(model, name, typed, expected):
    assert results(model(name).session(), typed)[0] == expected


@pytest.mark.parametrize(
    ("name", "typed", "expected"),
    [
        ("lowercase", "I am cold. Ple", "I am cold. Please"),
        ("lowercase", "We met in London. We took the train to l", "train to London"),
        ("capitals", "it was a very beau", "it was a very beautiful"),
        ("french", "Il est dans l'", "Il est dans l'école"),
        ("french", "Elle aime l’hi", "Elle aime l’hiver"),
        ("zh-char", "我们喜欢北", "我们喜欢北京"),
        ("zh-words", "我们喜欢北", "我们喜欢北京"),
        ("zh-words", "他们喜欢", "他们喜欢上海"),
        ("zh-words", "他们喜欢|的春天", "他们喜欢上海的春天"),
        ("zh-char", "我们喜欢北|京的秋天", "我们喜欢北京的秋天"),
        ("zh-words", "我们喜欢北|京的秋天", "我们喜欢北京的秋天"),
        ("zh-subword", "我们喜欢北", "我们喜欢北京"),
    ],
)
def test_other_cases_and_languages(model, name, typed, expected):
    assert expected in results(model(name).session(), typed)[0]


@pytest.mark.parametrize("name", ["gru", "ngram", "counts", "mixture", "onnx-int8"])
def test_every_kind_of_model_completes(models, name):
    session = nextword.load(models(name)).session()
    assert words(session, "the owl often h")[0] == "hoots"
    assert words(session, "the bee often h")[0] == "hums"


def test_an_address_is_completed_without_a_space_or_a_capital(model):
    session = model().session()
    session.learn(["Write to jo@example.org today"] * 2)
    assert words(session, "Write to jo@example.")[0] == "org"


def test_suggestions_are_distinct_words(model):
    found = words(model().session(), "I am cold", top=30, finished=True)
    assert len({word.lower() for word in found}) == len(found) > 15
    assert all(word[0] == " " and word[1].isalpha() for word in found)
    assert "the" not in words(model().session(), "blew the")


@pytest.mark.parametrize("name", ENGLISH)
def test_a_phrase_is_offered_only_when_it_is_likely(model, name):
    session = model(name).session()
    assert words(session, "Please l")[1].startswith("let me know if you")
    assert not any(" " in word for word in words(session, "Please "))
    assert not any(" " in word for word in words(session, "Please l me know", caret=8))


@pytest.mark.parametrize("name", ENGLISH)
@pytest.mark.parametrize(
    "text",
    [
        "I met Thandiwe today. Th",
        "Thandiwe is here. We took th",
        "Thandiwe and Thorvald came. Th",
        "I met Thandiwe. " + "The wind blew the door open. " * 2000 + "Th",
    ],
    ids=range(4),
)
def test_a_name_typed_once_is_offered_after_two_letters(model, name, text):
    assert "Thandiwe" in words(model(name).session(), text)


@pytest.mark.parametrize("name", ["zh-char", "zh-words"])
def test_a_chinese_name_is_learnt(model, name):
    assert "锋" in words(model(name).session(), "我们喜欢欧阳锋。他们喜欢欧阳")


def test_a_name_keeps_the_users_capitals_but_a_shout_does_not(model):
    assert words(model().session(), "I said PLEASE. Pl")[0] == "Please"
    assert "LonDon" in words(model().session(), "I met Jo LonDon. We took the train to Lo")


def test_phrases_are_learnt_by_one_session_only(model):
    mine, yours = model().session(), model().session()
    before = model().predict("the")
    mine.learn(["With warmest wishes from Ulm"] * 3)
    assert words(mine, "With wa")[1] == "warmest wishes from Ulm"
    assert "warmest" not in words(yours, "With wa") and model().predict("the") == before
    assert not os.listdir()


def test_deleted_text_is_not_remembered(model):
    session = model().session()
    assert "Zorblax" in words(session, "I met Zorblax and Zo")
    assert words(session, "I met Zo") == []


PIECES = st.sampled_from([*"the do n ' t wi I , . \" - 北 京 😀 Zorb é".split(), " ", " ", "\n"])


@given(st.lists(st.tuples(st.integers(0, 60), st.lists(PIECES, max_size=12).map("".join))))
def test_earlier_edits_leave_no_trace(model, edits):
    session, text = model().session(), ""
    for caret, more in edits:
        text, caret = text[:caret] + more + text[caret + 3 :], len(text[:caret] + more)
        found = session.complete(text, 4, caret)
        assert found == model().session().complete(text, 4, caret)
        assert all(0 <= e.start <= caret <= e.end <= len(text) and 0 < e.prob <= 1 for e in found)


@pytest.mark.parametrize("options", [dict(top=0), dict(caret=-1), dict(caret=4)])
def test_bad_arguments_are_named(model, options):
    with pytest.raises(UserError, match=next(iter(options))):
        model().session().complete("the", **options)


@pytest.mark.parametrize("name", ENGLISH)
def test_generation_finishes_the_word_and_then_starts_a_sentence(model, name):
    def continued(text):
        greedy = GenerationConfig(temperature=0)
        return text + "".join(continue_text(model(name).core, text, greedy))

    first = continued("It was a very beauti")
    assert first == "It was a very beautiful day in London."
    assert continued(first).removeprefix(first + " ") in LETTERS.splitlines()


def test_a_profile_keeps_words_for_its_owner_until_they_are_forgotten(model):
    model().session("p").learn("Ask Zorblax, or ZORBLAX's friend Zorblaxia. 欧阳锋来了")
    one, other = model().session("p"), model().session("p")
    assert "Zorblax" in words(other, "Ask Zo")
    if os.name == "posix":
        assert [path.stat().st_mode & 0o777 for path in (Path("p"), *Path("p").iterdir())] == [
            0o700,
            0o600,
        ]
    assert one.forget("zorblax") and one.forget("欧阳锋") and not one.forget("zorblax")
    assert words(other, "Ask Zo") == ["Zorblaxia"]
    stored = Path("p", FILE_NAME).read_bytes().lower()
    assert stored.count(b"zorblax") == 1 and "欧阳".encode() not in stored


WRITER = """
import itertools, os, sys
from nextword.tasks.complete.profile import Profile
profile = Profile("p")
for n in range(30):
    profile.add([f"{sys.argv[1]}{n}"])
# Die in the middle of a write that is too large for SQLite to hold back.
profile.add(itertools.chain(["lost" * 10_000] * 200, map(os._exit, [9])))
"""


def test_a_profile_survives_two_writers_and_their_deaths():
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, name], env=env) for name in "ab"]
    assert [writer.wait() for writer in writers] == [9, 9]
    assert sorted(Profile("p").changes().texts) == sorted(
        f"{c}{n}" for c in "ab" for n in range(30)
    )


def test_a_released_profile_opens_and_a_newer_or_damaged_one_is_refused(model):
    shutil.copytree(ROOT / "tests/saved/format-3/profile", "p")
    assert words(model().session("p"), "Ask Zo")[0] == "Zorblax"
    sqlite3.connect(Path("p", FILE_NAME)).execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(UserError, match="newer nextword"):
        model().session("p")
    Path("p", FILE_NAME).write_text("not a database, but long enough to be taken for one")
    with pytest.raises(UserError, match="damaged"):
        model().session("p")


def test_the_commands(run):
    Path("mail.jsonl").write_text('{"text": "the Zorblax purrs"}\n')
    run("learn", "counts", "mail.jsonl", "--profile", "p")
    [answer], _ = run(
        "complete", "counts", "the Zo often", "--caret", 6, "--profile", "p", "--json"
    )
    assert [*answer["completions"][0].values()][:3] == ["Zorblax", 4, 6]
    assert run("complete", "counts", "the Zo")[0] == ""
    assert "no profile" in run("forget", "counts", "Zorblax", "--profile", "q", status=2)[1]
    run("forget", "counts", "Zorblax", "--profile", "p")
    assert run("complete", "counts", "the Zo", "--profile", "p")[0] == ""


def test_offsets_fit_standard_input_as_it_was_sent(models):
    text = "the cat\r\nthe owl often ho"
    done = script("nextword", "complete", models("counts"), "-", "--json", input=text)
    edit = json.loads(done.stdout)["completions"][0]
    assert (edit["text"], text[edit["start"] : edit["end"]]) == ("hoots", "ho")
