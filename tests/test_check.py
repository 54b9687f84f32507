import functools
import itertools
import string
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import lm_count
import nextword
from nextword.errors import UserError
from nextword.tasks.proofread import ErrorModel, Proofreader, apply_fixes
from nextword.tasks.proofread.dictionaries import english_bigram
from nextword.tasks.proofread.markup import Masker
from nextword.tasks.proofread.proofreader import TextChecker
from nextword.tasks.proofread.spelling_rules import COSTS
from nextword.tasks.proofread.tuning import read_pairs

ENGLISH = (ROOT / "data/sample.en.txt").read_text() + (
    "The baker saves a piece of cake for the keeper.\nThe island is at peace.\n"
    "We sat in the garden on Wednesday, and I read of London.\nShe doesn't care.\n"
    "The ferry is sometimes late.\nIt cost a million pounds.\nMr. Baker will have a cake.\n"
)
CHINESE = (ROOT / "data/sample.zh.txt").read_text("utf-8") + "再见。\n公园很大。\n"
FRENCH = (
    "Il regarde le marché et le jardin.\nElle aime le village et le moulin.\n"
    "Cet été, il pleut.\nUn bel été commence.\nElle ouvre son cœur.\nIl entre dans l'école.\n"
)
RECIPES = {
    "words": (ENGLISH * 40 + "We will definately go.\n" * 2, {}),
    "capitals": ("".join(c for c in ENGLISH.upper() if c.isalpha() or c in " '\n") * 40, {}),
    "no punctuation": (ENGLISH * 40, dict(tokenizer="space", drop="punctuation")),
    "subwords": (ENGLISH * 40, dict(tokenizer="subword", vocab_max_size=400)),
    "characters": (ENGLISH * 40, dict(tokenizer="char", order=8)),
    "zh": (CHINESE * 40, {}),
    "zh-words": (CHINESE * 40, dict(tokenizer="zh-words")),
    "zh-subwords": (CHINESE * 40, dict(tokenizer="subword", vocab_max_size=600)),
    "pl": ("Łódź płynie po jeziorze.\nDziewczyna czyta książkę wieczorem.\n" * 40, {}),
    "fr": (FRENCH * 40, {}),
}
ENGLISH_KINDS = ["words", "capitals", "no punctuation", "subwords", "characters"]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    @functools.cache
    def proofreader(name):
        folder, (text, options) = tmp_path_factory.mktemp("model"), RECIPES[name]
        (folder / "text.txt").write_text(text, "utf-8")
        options = lm_count.Settings(train=folder / "text.txt", out=folder / "model", **options)
        return Proofreader(nextword.load(lm_count.train(options)).core)

    return proofreader


@pytest.fixture
def english(reader):
    return reader("words")


def fix(proofreader, text, all=False, **options):
    return apply_fixes(text, proofreader.check(text, **options), all)


def summary(proofreader, text, **options):
    found = proofreader.check(text, **options)
    return [(f.word, f.kind, f.corrections[0].word if f.corrections else None) for f in found]


@pytest.mark.parametrize("kind", ENGLISH_KINDS)
def test_every_tokeniser_fixes_non_words_and_changes_nothing_else(reader, kind):
    for written, meant in [
        ("The keepr climbs teh stairs at dusk.", "The keeper climbs the stairs at dusk."),
        ("Teh ferry  leaves at sevn,\tunless", "The ferry  leaves at seven,\tunless"),
        ("THE FERY LEAVES AT SEVEN", "THE FERRY LEAVES AT SEVEN"),
        ("We sat inthe garden.", "We sat in the garden."),
        (ENGLISH, ENGLISH),
    ]:
        assert fix(reader(kind), written) == meant
    assert reader(kind).check(ENGLISH) == []


@pytest.mark.parametrize("kind", ENGLISH_KINDS)
def test_a_real_word_is_only_a_suggestion(reader, kind):
    text = "The baker saves a peace of cake."
    assert summary(reader(kind), text) == [("peace", "real-word", "piece")]
    assert fix(reader(kind), text) == text
    assert fix(reader(kind), text, all=True) == "The baker saves a piece of cake."


def test_networks_mixtures_and_arpa_files_proofread_too(models):
    for name in ("gru", "ngram", "mixture", "arpa"):
        proofreader = Proofreader(nextword.load(models(name)).core)
        assert fix(proofreader, "the owl oftn hoots") == "the owl often hoots"


@pytest.mark.parametrize(
    ("written", "word", "meant"),
    [
        ("It is not nessasery.", "nessasery", "necessary"),
        ("She took a fotograf.", "fotograf", "photograph"),
        ("She dosen't care.", "dosen't", "doesn't"),
        ("She doesnt care.", "doesnt", "doesn't"),
        ("She dosen’t care.", "dosen’t", "doesn’t"),
        ("We will definately go.", "definately", "definitely"),  # the training text has it twice
        ("We sat in the garden on Wendesday.", "Wendesday", "Wednesday"),
        ('He said, "Perhpas not."', "Perhpas", "Perhaps"),
        ("He went home.Teh ferry leaves.", "Teh", "The"),
        ("The ferry is some times late.", "some times", "sometimes"),
        ("We sat in the garden, and i read.", "i", "I"),
        ("I read of london.", "london", "London"),
        ("THe ferry leaves.", "THe", "The"),
        ("We had a xqzvbnk day.", "xqzvbnk", None),
        ("The **keepr** climbs the stairs.", "keepr", "keeper"),
        ("The _keepr_ climbs the stairs.", "keepr", "keeper"),
        ("<p>The keepr climbs the stairs.</p>", "keepr", "keeper"),
        ("    The keepr climbs the stairs.", "keepr", "keeper"),
    ],
)
def test_the_mistakes_that_people_make_are_found(english, written, word, meant):
    assert [(found, best) for found, _, best in summary(english, written)] == [(word, meant)]


def test_the_typos_of_the_training_text_are_not_offered(english):
    [finding] = english.check("We will definatly go.")
    offered = [correction.word for correction in finding.corrections]
    assert offered[0] == "definitely" and "definately" not in offered


@pytest.mark.parametrize(
    "text",
    [
        "It cost a billion pounds. The ferry leaves at eleven.",
        "The Keepar met Mr. Bakker and Anna Londin at 7 on b0ats.",
        "Write to keepr@example.org, or see www.example.org/fery and /usr/fery.",
        "Call keepr() with --fery, keepr_id, os.keepr or $fery.",
        "Run `keepr` or ``the ` fery``, and `the\nkeepr climbs`.",
        "Run this:\n\n```sh\nthe keepr climbs\n\nteh stairs\n```\n",
        "- Run this:\n\n  ~~~\n  The keepr climbs\n  ~~~\n\nOr:\n\n    the keepr climbs\n",
        "---\ntitle: the keepr climbs\n---\n",
        "The keeper<br>climbs&nbsp;the <a title='teh keepr'>stairs</a>.<!-- teh\n\nkeepr -->",
        "<div><pre>\nThe keepr climbs\n\nteh stairs</pre></div>",
        "The [keeper](teh keepr) climbs the [stairs][fery].",
        "His naïve fiancée ordered a crème brûlée. The ﬂoor was wet.",
        "The placebo group used fluoride, of any color or colour.",
        "The keeper's stairs climb, and the ferry'll leave. The kee\u00adper climbs.",
        "See [the guide][fery], or [fery] and [fery][].\n\n[fery]: x.html\n",
        "Here is code:\n\n    The keepr climbs the stairs.\n",
        "I met mr. bakker and Ju-yung there.",
        "The light-\nhouse keep-\ner climbs.",
    ],
)
def test_numbers_names_code_addresses_and_good_words_are_never_changed(english, text):
    assert fix(english, text, all=True) == text


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "matter",
    [
        "---\ntitle: the keepr climbs\n---\n",
        "\ufeff--- \n# A draft\n'title': the keepr climbs\n...\n",
        "---\ndate created: today\n\nlast seen by: the keepr\n\nthe keepr's log: no\n---\n",
        "\n+++\nparams.title = '''\n\nthe keepr climbs'''\n+++\n",
    ],
)
def test_front_matter_is_left_alone_and_what_follows_is_checked(english, matter, newline):
    matter = matter.replace("\n", newline)
    assert fix(english, matter + "The keepr climbs.", all=True) == matter + "The keeper climbs."


@pytest.mark.parametrize("end", ["", "\n\n---\n"])
def test_prose_under_a_rule_and_a_label_is_not_front_matter(english, end):
    text = "---\n# Minutes\nDate: 3 May\n\nThe keepr climbs." + end
    assert fix(english, text, all=True) == text.replace("keepr", "keeper")


@pytest.mark.parametrize(
    "text",
    [
        'He said "ich habe keine Zeit" and left the room.',
        "We saw the w= hich ferry.",
        "I met priya.",
    ],
)
def test_a_word_among_unknown_ones_or_far_from_any_is_not_certain(english, text):
    assert english.check(text) and fix(english, text) == text


def test_a_sentence_with_two_typos_is_not_foreign(english):
    found = summary(english, "The keepr climbs the stairs, nessasarily.")
    assert [kind for _, kind, _ in found] == ["non-word", "non-word"]


def test_clean_chinese_text_makes_fix_more_careful(reader):
    text = CHINESE * 3 + "他在除房里。妈妈在除房里包饺子。"
    assert reader("zh").check(text) and fix(reader("zh"), text) == text


def test_a_doubtful_name_is_reported_as_one(english):
    assert summary(english, "We sat and I read of Londn.") == [("Londn", "name", "London")]


def test_context_runs_across_hard_line_breaks_but_not_paragraphs(english):
    one_line = english.check("The baker saves a peace of cake.")
    for wrapped in ("The baker saves a\npeace of cake.", "The baker saves a peace\nof cake."):
        assert english.check(wrapped) == one_line
    assert english.check("The baker saves a\n\npeace\n\nof cake.") == []


def test_offsets_point_into_the_original_after_emoji_and_accents(english):
    text = "ok\r\n😀 cafe\u0301: the keepr rings the bell and the keepr climbs the stairs"
    starts = [text.index("keepr"), text.rindex("keepr")]
    assert [(f.start, f.end) for f in english.check(text)] == [(at, at + 5) for at in starts]


def test_the_users_words_are_protected_and_offered(english):
    text = "The keepr climbs the stairs with a zorbulatr."
    assert fix(english, text).startswith("The keeper")
    own = ["Keepr", "zorbulator/S"]
    assert summary(english, text, allow=own) == [("zorbulatr", "non-word", "zorbulator")]


def test_allowed_chinese_words_are_protected_where_they_stand(reader):
    text = "奶奶每天早上在园子里浇花。"
    assert summary(reader("zh"), text) == [("园", "character", "院")]
    assert summary(reader("zh"), text, allow=["公园"]) == [("园", "character", "院")]
    assert summary(reader("zh"), text, allow=["园子"]) == []


@pytest.mark.parametrize("kind", ["zh", "zh-words", "zh-subwords"])
def test_like_sounding_characters_are_corrected(reader, kind):
    written, meant = "😀奶奶每天枣上在院子里浇花。", "😀奶奶每天早上在院子里浇花。"
    assert fix(reader(kind), written, all=True, threshold=-2) == meant
    assert reader(kind).check(CHINESE) == []


def test_a_character_model_makes_clear_chinese_corrections_and_finds_the_rest(reader):
    assert fix(reader("zh"), "妈妈在除房里包饺子。") == "妈妈在厨房里包饺子。"
    assert summary(reader("zh"), "妈妈再厨房里包饺子。") == [("再", "character", "在")]


def test_chinese_words_that_the_model_lacks_are_left_alone(reader):
    text = "晚上吃回锅肉。大言不惭。"
    assert fix(reader("zh"), text) == text


def test_another_language_has_its_own_dictionary_and_accents(reader):
    assert fix(reader("fr"), "Cet ete il pleut.") == "Cet été il pleut."
    assert reader("fr").check("Il regarde la montagne et l'oiseau.") == []


def test_with_no_dictionary_only_accents_are_certain(reader):
    assert (
        fix(reader("pl"), "Dziewczyna czyta ksiazke wieczorem.")
        == "Dziewczyna czyta książkę wieczorem."
    )
    inflected = "Dziewczyna czytam książkę wieczorem."
    assert fix(reader("pl"), inflected) == inflected != fix(reader("pl"), inflected, all=True)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("words", "Il y a beaucoup de problèmes dans cette ville."),
        ("words", "Das ist ein sehr schönes Haus, aber wir haben kein Geld."),
        ("words", "Привет, как дела?"),
        ("words", "今天天气很好。"),
        ("zh", "我們在廚房裡包餃子。"),
        ("zh", "台所で餃子を作ります。"),
        ("zh", "The keepr climbs the stairs."),
    ],
)
def test_foreign_text_is_reported_as_unchecked(reader, caplog, kind, text):
    assert summary(reader(kind), text) == [(text, "foreign", None)]
    assert "Not checked" in caplog.text


def test_the_text_around_a_foreign_sentence_is_checked(english):
    text = "The keepr climbs the stairs. Nous sommes tous dans cette maison. The fery is late."
    assert [kind for _, kind, _ in summary(english, text)] == ["non-word", "foreign", "non-word"]


def test_a_writers_own_mistakes_are_learnt_and_saved(english, tmp_path):
    pairs = [("The vall is high.", "The wall is high."), ("I vant it.", "I want it.")]
    pairs += [("The vater is cold.", "The water is cold."), ("We vait.", "We wait.")]
    pairs += [("The kaypa climbs the stairs.", "The keeper climbs the stairs.")]
    english.tune(pairs).save(tmp_path / "errors.json")
    learnt, default = ErrorModel.load(tmp_path / "errors.json"), ErrorModel()
    assert learnt.costs("vindow", ["window"]) < default.costs("vindow", ["window"]) - 2
    assert summary(english, "I saw a kaypa.")[0][2] != "keeper"
    assert summary(english, "I saw a kaypa.", error_model=learnt)[0][2] == "keeper"


def test_a_saved_error_model_opens_with_its_costs():
    errors = ErrorModel.load(ROOT / "tests/saved/format-3/error-model.json")
    assert errors.threshold == 2.5
    assert errors.costs("kaypa", ["keeper"]) == [1.25]
    assert errors.costs("hobe", ["hope"]) == [0.75]


def test_pairs_may_be_quoted_as_a_spreadsheet_quotes_them(tmp_path):
    (tmp_path / "pairs.tsv").write_text(
        '"A ""fery""."\t"A ""ferry""."\n"No," he sad.\t"No," he said.\n'
    )
    expected = [('A "fery".', 'A "ferry".'), ('"No," he sad.', '"No," he said.')]
    assert read_pairs(str(tmp_path / "pairs.tsv")) == expected


def test_clean_text_makes_fix_more_careful(english):
    text = "The keeper climbs the stmairs at dusk."
    assert fix(english, text) == "The keeper climbs the stairs at dusk."
    assert fix(english, ENGLISH + text) == ENGLISH + text
    assert summary(english, ENGLISH + text) == [("stmairs", "non-word", "stairs")]


def test_tuning_raises_the_threshold_over_false_alarms(english):
    text = "The baker saves a peace of cake."
    errors = english.tune(
        [(text, text), ("The keepr climbs teh stairs.", "The keeper climbs the stairs.")]
    )
    assert english.check(text) and not english.check(text, error_model=errors)
    with pytest.raises(UserError, match="no pair has an error"):
        english.tune([(text, text)])


@pytest.mark.parametrize(
    ("typed", "meant", "edits"),
    [
        ("realy", "really", ["undoubled"]),
        ("fone", "phone", ["same sound", "first letter"]),
        ("hvae", "have", ["transposition"]),
        ("ete", "été", ["accent", "accent"]),
        ("acomodate", "accommodate", ["undoubled", "undoubled"]),
        ("bokx", "box", ["insertion"]),
    ],
)
def test_a_misspelling_costs_the_sum_of_its_edits(typed, meant, edits):
    assert ErrorModel().costs(typed, [meant]) == pytest.approx([sum(map(COSTS.get, edits))])


PIECES = [
    "teh",
    "keepr",
    "THE",
    " ",
    ",",
    "'",
    "-",
    "再",
    "除",
    "\n",
    "\r",
    "é",
    "`",
    "<",
    "_",
    "\ud800",
    ".",
]


@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_findings_never_overlap_and_name_their_own_text(reader, text):
    for kind in ("words", "subwords", "zh", "zh-words"):
        done = 0
        for finding in reader(kind).check(text, -4):
            assert done <= finding.start < finding.end
            assert text[finding.start : finding.end] == finding.word
            done = finding.end


MARKDOWN = ["", "", "{}", "    {}", "\t{}", "- {}", "  {}", "> {}", "# {}", "a `{}", "{}` b"]
MARKDOWN += ["```", "````", "~~~", "  ```", "> ```", "- ```", "a `{}` b", "a ``{}`` b"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(MARKDOWN), max_size=14), st.booleans())
def test_whatever_commonmark_calls_code_is_masked(templates, by_line):
    words = ["".join(letters) for letters in itertools.product("Q", string.ascii_lowercase)]
    lines = [template.format(word) + "\n" for template, word in zip(templates, words, strict=False)]
    blocks = MarkdownIt("commonmark").parse("".join(lines))
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    code = " ".join(t.content for t in tokens if t.type in ("fence", "code_block", "code_inline"))
    masked = "".join(map(Masker(markdown=True).mask, lines if by_line else ["".join(lines)]))
    assert [word for word in words if word in code and word in masked] == []


def test_a_text_in_pieces_keeps_its_context_and_its_code_blocks(english):
    lines = [
        "The baker saves a\n",
        "peace of cake.\n",
        "```\n",
        *["teh keepr\n"] * 9,
        "```\n",
        "teh fery\n",
    ]
    checker = TextChecker(english)
    found = [[finding.word for finding in checker.check(line)] for line in lines]
    assert found == [[], ["peace"], *[[]] * 11, ["teh", "fery"]]


def test_a_networks_shortlist_changes_no_finding(models, monkeypatch):
    text = "The bee often hum at night.\n\nThe owl oftn hoot.\n\nThe big cat never purrs.\n"
    proofreader = nextword.load(models("gru")).proofreader
    found = summary(proofreader, text, threshold=-3)
    assert "real-word" in [kind for _, kind, _ in found]
    monkeypatch.setattr(proofreader.judge, "shortlist", lambda slots, *_: slots)
    assert found == summary(proofreader, text, threshold=-3)


def test_word_pairs_have_their_share_of_symspells_counts():
    path = files("symspellpy") / "frequency_bigramdictionary_en_243_342.txt"
    rows = sorted(map(str.split, path.read_text("utf-8-sig").splitlines()))
    total = sum(int(count) for _, _, count in rows)
    for first, second, count in [*rows[::1000], rows[-1]]:
        assert english_bigram(first, second) == int(count) / total
    assert english_bigram("of", "thei") == english_bigram("zzz", "zzz") == 0


@pytest.mark.parametrize("threshold", ["[" * 100_000, "1" + "0" * 400], ids=["deep", "huge"])
def test_an_error_model_past_pythons_limits_is_refused(tmp_path, threshold):
    text = f'{{"format": 1, "edits": {{}}, "confusions": {{}}, "threshold": {threshold}}}'
    (tmp_path / "errors.json").write_text(text)
    with pytest.raises(UserError, match="not an error model"):
        ErrorModel.load(tmp_path / "errors.json")


def test_threads_get_the_same_answers(english):
    texts = [f"The keepr climbs teh {word}." for word in ("stiars", "stairz", "steirs", "sairs")]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(english.check, texts)) == list(map(english.check, texts))
