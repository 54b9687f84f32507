import pytest
from conftest import ROOT
from hypothesis import given
from hypothesis import strategies as st

import lm_count
import nextword

ENGLISH = (ROOT / "data/sample.en.txt").read_text()
ENGLISH += "The baker saves a piece of cake for the keeper.\nThe island is at peace.\n"
CHINESE = (ROOT / "data/sample.zh.txt").read_text("utf-8") + "再见。\n"


def model_of(folder, text, **settings):
    (folder / "text.txt").write_text(text * 40, "utf-8")
    settings = lm_count.Settings(train=folder / "text.txt", out=folder / "model", **settings)
    return nextword.load(lm_count.train(settings))


@pytest.fixture(scope="module", params=["as written", "capitals without punctuation"])
def english(request, tmp_path_factory):
    bare = "".join(c for c in ENGLISH.upper() if c.isalpha() or c in " '\n")
    return model_of(
        tmp_path_factory.mktemp("en"), ENGLISH if request.param == "as written" else bare
    )


@pytest.fixture(scope="module")
def chinese(tmp_path_factory):
    return model_of(tmp_path_factory.mktemp("zh"), CHINESE)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("The keepr climbs teh stairs at dusk.", "The keeper climbs the stairs at dusk."),
        ("The baker saves a peace of cake.", "The baker saves a piece of cake."),
        ("Teh ferry  leaves at sevn,\tunless", "The ferry  leaves at seven,\tunless"),
        ("THE FERY LEAVES AT SEVEN", "THE FERRY LEAVES AT SEVEN"),
    ],
)
def test_errors_are_fixed_and_nothing_else_changes(english, written, meant):
    assert english.fix(written) == meant


def test_correct_text_names_numbers_and_addresses_are_left_alone(english):
    others = (
        "The Keepar met Mr. Bakker at 7 on b0ats, at keepr@example.org and www.example.org/fery."
    )
    assert english.check(ENGLISH + others) == []


def test_offsets_point_into_the_original_after_emoji_and_other_scripts(english):
    text = "ok\r\n😀 中文 cafe\u0301: the keepr rings the bell and the keepr climbs the stairs"
    found = [f for f in english.check(text) if f.corrections[0].word == "keeper"]
    assert [text[f.start : f.end] for f in found] == ["keepr", "keepr"]
    assert found[0].start < found[1].start


def test_allowed_words_are_protected(english, chinese):
    assert english.check("The keepr climbs the stairs", allow=["Keepr"]) == []
    assert chinese.check("奶奶每天早上在园子里浇花。", allow=["园子"]) == []


def test_like_sounding_characters_are_corrected(chinese):
    assert chinese.fix("奶奶每天早上再园子里浇花。") != "奶奶每天早上再园子里浇花。"
    assert chinese.fix("😀妈妈再厨房里包饺子。") == "😀妈妈在厨房里包饺子。"
    assert chinese.fix("奶奶每天早上在园子里浇花。") == "奶奶每天早上在院子里浇花。"
    assert chinese.check(CHINESE) == []


def test_tuning_moves_the_threshold_to_fit_the_pairs(english):
    slight, gross = "The island is at piece.", "The baker saves one lof for the keeper."
    scores = [english.check(line, -5)[0].corrections[0].score for line in (slight, gross)]
    low, high = sorted(zip(scores, (slight, gross), strict=True))
    threshold = english.tune_check([(low[1], low[1]), (high[1], english.fix(high[1], -5))])
    assert low[0] <= threshold < high[0]


@given(
    st.text()
    | st.lists(st.sampled_from(["teh", "keepr", " ", ",", "'", "再", "\n", "é"])).map("".join)
)
def test_findings_never_overlap_and_name_their_own_text(english, chinese, text):
    for model in (english, chinese):
        done = 0
        for start, end, word, _ in model.check(text, -4):
            assert done <= start < end and text[start:end] == word
            done = end


def test_neural_models_and_mixtures_proofread_too(models):
    for name in ("gru", "ngram", "mixture"):
        assert nextword.load(models(name)).fix("the owl oftn hoots") == "the owl often hoots"


def test_a_fix_keeps_punctuation_that_the_tokeniser_drops(tmp_path):
    model = model_of(tmp_path, ENGLISH, tokenizer="space", drop="punctuation")
    assert model.fix("The ferry leaves at (sevn), unless") == "The ferry leaves at (seven), unless"


def test_new_forms_of_known_words_are_not_errors(english):
    assert english.check("The keeper's stairs climb, and the ferry'll leave.") == []
