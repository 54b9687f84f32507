"""One suite over every kind of tokeniser, then what is particular to each."""

import io
import json
import pickle
import unicodedata
from pathlib import Path

import pytest
import regex
import sentencepiece
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

import lm_count
import nextword
from nextword import UserError
from nextword.text.encoder import Encoder
from nextword.text.tokenizers import (
    common_tokenizer,
    guess_kind,
    load_tokenizer,
    make_tokenizer,
    reuse_tokenizer,
    train_tokenizer,
)
from nextword.text.vocab import Vocab, read_vocab

KINDS = ["space", "words", "char", "zh-words", "subword"]
MASKS = ("numbers", "emails", "urls")
ENGLISH = (ROOT / "data/sample.en.txt").read_text("utf-8")
PROSE = ENGLISH + (ROOT / "data/sample.zh.txt").read_text("utf-8")
TRAINED = {}


def trained(kind, text=PROSE, **options):
    key = kind, text, *options.items()
    if key not in TRAINED:
        TRAINED[key] = train_tokenizer(make_tokenizer(kind, **options), lambda size: text)[0]
    return TRAINED[key]


def rewritten(tokenizer, text):
    return tokenizer.join(tokenizer.tokens(text))


kinds = st.sampled_from(KINDS)
texts = st.lists(st.sampled_from([*"ab é.,'\"1-\n中文。😀\u3000", "Mr.", " B"])).map("".join)


@given(texts, kinds, st.booleans())
@settings(max_examples=150)
def test_offsets_point_into_the_original_text(text, kind, split):
    tokenizer = trained(kind, split_sentences=split)
    spans = tokenizer.spans(text)
    assert [span.token for span in spans] == tokenizer.tokens(text)
    spans = [span for span in spans if span.token != "<eos>"]
    assert "".join("".join(text[s.start : s.end].split()) for s in spans) == "".join(text.split())
    for token, start, end in spans:
        assert token.startswith("<0x") or text[start:end].strip() == token.strip("▁")


@pytest.mark.parametrize("kind", KINDS)
def test_offsets_allow_for_what_cleaning_removes(kind):
    text = "\u200eto a@b.org \u200bnow"
    spans = trained(kind, mask=MASKS).word_spans(text)
    assert [text[start:end] for _, start, end in spans] == ["to", "a@b.org", "now"]


@given(texts, kinds)
def test_composed_and_decomposed_accents_give_the_same_tokens(text, kind):
    assert trained(kind).tokens(unicodedata.normalize("NFD", text)) == trained(kind).tokens(text)


@given(texts, kinds)
def test_joining_tokens_loses_nothing_but_spacing(text, kind):
    assert "".join(rewritten(trained(kind), text).split()) == "".join(text.split())


@given(texts, texts, kinds)
@settings(max_examples=100)
def test_what_a_tokeniser_says_of_breaks_is_true(first, second, kind):
    tokenizer = trained(kind)
    tokens, at = tokenizer.tokens, tokenizer.last_break(first)
    assert tokens(first[:at]) + tokens(first[at:] + second) == tokens(first + second)
    if tokenizer.splits_at_spaces:
        assert tokens(f"{first} {second}") == tokens(first) + tokens(second)


@pytest.mark.parametrize("kind", KINDS)
def test_saving_and_pickling_change_nothing(kind, tmp_path):
    tokenizer = trained(kind, lowercase=True, mask=MASKS)
    record = json.loads(json.dumps(tokenizer.save(tmp_path)))
    for copy in load_tokenizer(tmp_path, record), pickle.loads(pickle.dumps(tokenizer)):
        assert copy == tokenizer and copy.fingerprint == tokenizer.fingerprint
        assert rewritten(copy, PROSE) == rewritten(tokenizer, PROSE)


@pytest.mark.parametrize("kind", KINDS)
def test_the_encoder_gives_the_ids_of_the_tokens(kind):
    tokenizer, ids = trained(kind), {}
    encoder = Encoder(tokenizer, lambda token: ids.setdefault(token, len(ids)))
    flat, ends = encoder.lines(["The keeper's lamp.", "", "<s> 你好 </s>"])
    tokens = [*tokenizer.tokens("The keeper's lamp.\n\n你好\n")]
    assert [list(ids)[id] for id in flat] == tokens
    assert (ends - 1).tolist() == [at for at, token in enumerate(tokens) if token == "<eos>"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mark", "\u200e\u200f\u202a\u202c\u2066\u2069\u2060\ufeff")
def test_invisible_marks_make_no_difference(kind, mark):
    text = f"{mark} Ana: {mark}photo {mark} so{mark}on{mark}."
    assert trained(kind).tokens(text) == trained(kind).tokens("Ana: photo soon.")


@pytest.mark.parametrize("kind", ["space", "words"])
def test_an_enormous_token_is_an_unknown_word(kind):
    Path("text.txt").write_text("a b " + "x" * 10_001 + "\n")
    model = nextword.load(lm_count.train(lm_count.Settings(train="text.txt", tokenizer=kind)))
    assert sorted(model.core.vocab.words) == ["<eos>", "<unk>", "a", "b"]
    score = model.score("a " + "x" * 10_001)
    assert len(score.oov) == 1 and score.bits_per_character > 7.9  # it pays for its spelling
    assert make_tokenizer(kind).tokens("x" * 10_000) == ["x" * 10_000]


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        ("words", 'Dr. Li said, "It isn\'t $3.50!"', 'Dr. Li said , " It isn\'t $ 3.50 ! "'),
        ("words", "A well-known (old) tune--yes...", "A well-known ( old ) tune -- yes ..."),
        ("words", "He said (\"no, 'never'\") twice.", "He said ( \" no , ' never ' \" ) twice ."),
        ("words", "The boys' toys are 'new'.", "The boys ' toys are ' new ' ."),
        ("char", "春眠不觉晓，ok go", "春 眠 不 觉 晓 ， o k ▁ g o"),
        ("char", "ฝนตก เรา", "ฝ น ต ก ▁ เ ร า"),
        ("zh-words", "我们在北京学习中文。", "我们 在 北京 学习 中文 。"),
        ("space", "mr. smith 's N", "mr. smith 's N"),
        ("space", "ฝนตก เรา", "ฝนตก เรา"),
    ],
)
def test_tokens_and_their_way_back(kind, text, expected):
    assert make_tokenizer(kind).tokens(text) == expected.split()
    assert make_tokenizer(kind).join(expected.split()) == text


def test_curly_and_straight_quotes_are_the_same_words():
    assert make_tokenizer("words").tokens("“don’t”") == ['"', "don't", '"']


@pytest.mark.parametrize(
    ("taught", "unseen"),
    [
        ("Sie sagte „gut“ zu ihm.", "Er rief „komm her“ und ging."),
        ("Sie sagte »gut« zu ihm.", "Er rief »komm her« und ging."),
        ("Il dit « oui » : bien sûr !", "Elle crie « non » : jamais !"),
        ("वह घर गया। हम रुके।", "आज ठंड है। कल धूप होगी।"),
        ("That is so,' replied Ann.", "Go and see,' said Tom."),
        ("Es kostet 5 € oder 3 %.", "Wir zahlen 20 € und 7 %."),
    ],
)
def test_marks_are_spaced_as_the_training_text_spaces_them(taught, unseen):
    assert rewritten(make_tokenizer("words"), unseen) != unseen
    assert rewritten(trained("words", taught), unseen) == unseen


def test_text_goes_on_from_a_prompt_inside_a_quotation():
    tokenizer = make_tokenizer("words")
    assert "".join(tokenizer.spaced(["cold", '"', "he"], after='"I am')) == ' cold" he'
    assert "".join(tokenizer.spaced(["so", "'", "he"], after="the boys' 'say ")) == "so' he"


@pytest.mark.parametrize("kind", ["words", "char", "subword"])
def test_whether_a_word_needs_a_space_before_it(kind):
    needs = {"cold,": True, "the boys'": True, 'say "no"': True, "say 'no'": True}
    needs |= dict.fromkeys(["", "a ", "a (", 'say "', "dans l'", "well-", "中"], False)
    assert {text: trained(kind).space_between(text, "word") for text in needs} == needs
    assert not trained(kind).space_between("cold", ",")


def test_turkish_has_its_own_lower_case():
    turkish = trained("words", "Bu ışık sıcak.", lowercase=True)
    assert turkish.tokens("İstanbul Işık") == ["istanbul", "ışık"]
    assert trained("words", lowercase=True).tokens("İstanbul It") == ["istanbul", "it"]


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        (dict(lowercase=True), "The END", "the end"),
        (dict(split_sentences=True), "Mr. J. Fox ran. He fell", "Mr. J . Fox ran . <eos> He fell"),
        (dict(split_sentences=True), "好。走！", "好 。 <eos> 走 ！"),
        (dict(drop=("digits", "punctuation")), "Room 12, <unk> b2!", "Room <unk> b"),
        (dict(drop=("control",)), "a \x07 b", "a b"),
        (dict(mask=MASKS), "'a.b@example.org', http://x.org/x?y=1.", "' <email> ' , <url> ."),
        (dict(mask=MASKS), "In 1999, 12 (713) 555-0100.", "In 1999 , <number> ."),
        (dict(mask=MASKS), "In 1999. 25 and/or $1,250.50", "In 1999 . 25 and / or $ 1,250.50"),
        (dict(mask=MASKS), "请用zq@x.org或http://x.org/a联系", "请 用 <email> 或 <url> 联 系"),
        (dict(mask=MASKS, drop=("punctuation",)), "at 12:34:56", "at <number>"),
    ],
)
def test_options(options, text, expected):
    assert make_tokenizer("words", **options).tokens(text) == expected.split()


def joined(parts, separators, fewest=1):
    """Some of `parts`, with one of `separators` between each two."""
    pairs = st.lists(
        st.tuples(st.sampled_from(separators), st.sampled_from(parts)),
        min_size=fewest - 1,
        max_size=fewest + 2,
    )
    return st.builds(
        lambda first, rest: first + "".join(map("".join, rest)), st.sampled_from(parts), pairs
    )


# Every part of a secret has a q or a 7, and nothing around it does.
NAMES = ["q", "qü", "qu\u0308", "Q7", "qж", "q\u200eq", "q_q", "q" * 40]
HOSTS = joined(["q", "qü", "q-q", "7q"], ".").map(lambda host: host + ".qq")
emails = st.builds("{}@{}".format, joined(NAMES, ".+-'’%&="), HOSTS | st.just("qq"))
urls = st.builds(
    "{}{}/{}".format,
    st.sampled_from(["http://", "HTTPS://", "www.", "ftp://", "https://q:q@", ""]),
    HOSTS,
    joined([*NAMES, "é7", "北京q", "(q)q"], "/?=&#-"),
)
numbers = st.builds(
    "{}{}".format,
    st.sampled_from(["", "+", "(77) ", "+7 (777) "]),
    joined(["77", "777", "٧7"], ["", " ", "  ", "\xa0", "\u202f", *".-–‑/", " - "], fewest=3),
)
SURROUNDINGS = ["to {} now", "({}),", "请用{}联系", "id:{}", "no{}.", "'{}'", "<{}>", "a-{}"]


@given(emails | urls | numbers, st.sampled_from(SURROUNDINGS), kinds, st.booleans())
@settings(max_examples=600)
def test_no_part_of_a_secret_survives_masking(secret, surrounding, kind, split):
    tokenizer = trained(kind, mask=MASKS, split_sentences=split)
    text = rewritten(tokenizer, surrounding.format(secret))
    assert not set("qQ7北") & set(text) and regex.search("<(url|email|number)>", text)
    assert tokenizer.masked(tokenizer.masked(secret)) == tokenizer.masked(secret)


@pytest.mark.parametrize("kind", ["char", "subword"])
def test_a_secret_is_not_among_the_stored_words_or_subwords(kind, tmp_path):
    text = "write to zq.o'zq@zq.org or ring 7777 7777\n" * 50
    record = trained(kind, text, mask=MASKS).save(tmp_path)
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir()) + repr(record).encode()
    assert b"write" in stored and b"zq" not in stored and b"777" not in stored


def test_a_tokeniser_from_saved_format_2_reads_text_as_it_did():
    def old(kind, **options):
        return load_tokenizer(Path(), {"kind": kind, **options})

    assert old("words", lowercase=True).tokens("İ \u200e") == ["i\u0307", "\u200e"]
    assert old("words", mask=MASKS).tokens("no12345 713.853.9876") == ["no<number>", "713.853.9876"]
    assert old("char").tokens("ก ข") == ["ก", "ข"]
    adapted = reuse_tokenizer(old("words", mask=MASKS), make_tokenizer("auto"))
    assert adapted.tokens("713.853.9876") == ["<number>"]


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_subwords_can_spell_any_text(text):
    tokenizer = trained("subword")
    assert set(tokenizer.tokens(text)) <= {*tokenizer.inventory, "<eos>"}


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("words", "the „ go “ <email>"),
        ("char", "t h e ▁ „ g o “ ▁ <email>"),
        ("subword", "▁the ▁„ go “ ▁ <email>"),
    ],
)
def test_tokenisers_from_saved_format_3_read_and_write_as_they_did(kind, expected):
    folder = ROOT / "tests/saved/format-3/tokenizers"
    tokenizer = load_tokenizer(folder, json.loads((folder / "records.json").read_bytes())[kind])
    assert tokenizer.tokens("The „go“ a@b.org") == expected.split()
    assert tokenizer.join(expected.split()) == "the „go“ <email>"
    assert kind == "words" or tokenizer.word_counts["keeper"] == 6


@given(st.lists(st.text("aB é.,'’“1-中。😀", min_size=1).map(str.split)), kinds, st.booleans())
def test_chunks_in_bulk_give_the_same_tokens(groups, kind, lowercase):
    tokenizer, chunks = trained(kind, lowercase=lowercase), [c for group in groups for c in group]
    if tokenizer.splits_at_spaces:
        parts = tokenizer.part_tokens(tokenizer.split_chunks(chunks))
        expected = tokenizer.tokens("".join(chunk + "\n" for chunk in chunks))
        assert [token for part in parts for token in part] == expected


@pytest.mark.parametrize("kind", ["space", "words", "char", "subword"])
def test_the_exported_rules_are_enough_to_tokenise(kind, tmp_path):
    """This follows the steps in docs/onnx.md."""
    tokenizer = trained(kind, lowercase=True, drop=("control",), mask=MASKS)
    original = (
        "“Cafe\u0301,” \u200e wrote o'b@example.org\x07 to İda, no555 0100 <UNK>\nthe keeper's"
    )
    tokenizer.save(tmp_path)
    rules, tokens = json.loads(json.dumps(tokenizer.rules())), []
    labels, remove = list(rules["masks"]), dict.fromkeys(map(ord, rules["remove"]))
    masks = "(?V1)" + "|".join(f"({source})" for source in rules["masks"].values())
    assert rules["clean_first"]
    text = regex.sub(masks, lambda match: labels[match.lastindex - 1], original.translate(remove))
    for piece in regex.findall("(?V1)" + rules["pieces"], text):
        piece = unicodedata.normalize(rules["normal_form"], piece)
        piece = piece.translate(str.maketrans(rules["replace"]))
        if piece.isspace() or piece in rules["markers"]:
            tokens.append("<eos>" if piece == "\n" else rules["markers"].get(piece, "▁"))
        elif kind != "subword":
            tokens.append(regex.sub(rules["drop"][0], "", piece).lower())
        else:
            model = sentencepiece.SentencePieceProcessor(str(tmp_path / rules["sentencepiece"]))
            piece = regex.sub(rules["drop"][0], "", piece).lower()
            first, *others = regex.findall("(?V1)" + rules["parts"], piece)
            for part in [" " + first, *others]:
                tokens += model.encode_as_pieces(part)
    assert list(filter(None, tokens)) == tokenizer.tokens(original)


def test_subwords_keep_spacing_and_rare_characters():
    text = 'Þú (and "Ωmega") ate 🥐,twice.\n你好 keeper'
    assert rewritten(trained("subword"), text) == text
    assert trained("subword").tokens("the keeper") == ["▁the", "▁keeper"]


def test_the_number_of_subwords_can_be_set():
    asked = make_tokenizer("subword")
    assert len(train_tokenizer(asked, lambda size: ENGLISH, 400)[0].inventory) == 398
    with pytest.raises(UserError, match="raise --vocab-max-size"):
        train_tokenizer(asked, lambda size: ENGLISH, 100)


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
def test_an_existing_sentencepiece_model_gives_its_own_pieces(model_type):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(ENGLISH.splitlines()),
        model_writer=model,
        model_type=model_type,
        vocab_size=100,
        minloglevel=2,
    )
    Path("sp.model").write_bytes(model.getvalue())
    theirs = sentencepiece.SentencePieceProcessor(model_file="sp.model")
    ours = trained(str(Path("sp.model").absolute()))
    for line in ENGLISH.splitlines():
        assert ours.tokens(line) == theirs.encode_as_pieces(line)
    for data in (b"", b"<unk>\t0\n", model.getvalue()[:500]):
        Path("sp.model").write_bytes(data)
        with pytest.raises(UserError, match="not a SentencePiece model"):
            make_tokenizer("sp.model")


def test_only_like_tokenisers_can_be_mixed_or_reused():
    arpa, space, first = make_tokenizer("kenlm"), make_tokenizer("space"), trained("subword")
    assert common_tokenizer([arpa, space]) is space
    second = train_tokenizer(reuse_tokenizer(first, make_tokenizer("auto")), lambda n: "yak")[0]
    assert {"yak", "keeper"} <= set(common_tokenizer([first, second]).word_counts)
    for pair in [space, trained("words")], [first, trained("subword", ENGLISH)], [arpa, first]:
        with pytest.raises(UserError, match="different"):
            common_tokenizer(pair)
    with pytest.raises(UserError, match="cannot change"):
        reuse_tokenizer(first, make_tokenizer("auto", lowercase=True))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("今天天气很好，我们去公园。\n", "char"),
        ("今天 天气 很 好 ， 我们 去 公园 。\n", "space"),
        ("Well, it rained. We stayed in.\n", "words"),
        ("वह घर गया। हम रुके।\n", "words"),
        ("well , it rained . we met mr. fox .\n", "space"),
        ("NO PUNCTUATION AT ALL\n", "space"),
    ],
)
def test_auto_picks_a_tokeniser(text, kind):
    assert guess_kind(text * 3)[0] == kind


@given(st.text(), kinds)
def test_any_vocabulary_saves_and_loads_unchanged(tmp_path_factory, text, kind):
    tokens = trained(kind).tokens(text.replace("\0", ""))
    words = list(dict.fromkeys([*tokens, "#", "1", "<unk>", "<eos>"]))
    path = tmp_path_factory.getbasetemp() / "vocab.txt"
    Vocab(words, range(len(words))).save(path)
    loaded, _ = read_vocab(path)
    assert (loaded.words, loaded.counts.tolist()) == (words, list(range(len(words))))


def vocabulary(data):
    Path("list.txt").write_bytes(data)
    return read_vocab(Path("list.txt"))[0]


def test_a_plain_word_list_is_a_vocabulary_but_a_truncated_one_is_not():
    assert vocabulary(b"b\r\n\r\na 3\r\n").words == ["b", "a", "<unk>", "<eos>"]
    Vocab(["<unk>", "<eos>", "a"], [1, 1, 1]).save(Path("v.txt"))
    with pytest.raises(UserError, match="cut short"):
        vocabulary(Path("v.txt").read_bytes()[:-4])
    with pytest.raises(UserError, match="CSV"):
        vocabulary(b"a,2\nb,1\n")
    with pytest.raises(UserError, match="line 2"):
        vocabulary(b"a 1\ntwo words\n")


def test_sentencepieces_two_columns_are_a_vocabulary():
    vocab = vocabulary("<unk>\t0\n<s>\t0\n</s>\t0\n▁a\t-0\nb\t-2.5\nc\t-1e-05\n".encode())
    assert vocab.words == ["<unk>", "<eos>", "▁a", "b", "c"] and not vocab.counts.any()
