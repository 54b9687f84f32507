"""Count models, against the published formulas, and worked examples, however the work is cut up."""

import math
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

import lm_count
import nextword
from nextword import UserError
from nextword.cluster import open_workers
from nextword.counts import budget, build, queries, stages, trie
from nextword.counts.workspace import open_workspace
from nextword.models.counts import CountModel
from nextword.text.tokenizers import make_tokenizer
from nextword.text.vocab import Vocab


def textbook(sentences, words, order, prune=0):
    """Interpolated modified Kneser-Ney, straight from its definition."""
    seen = Counter()
    for sentence in sentences:
        line = ("<s>", *sentence, "<eos>")
        seen.update(
            line[max(0, end - n) : end]
            for end in range(2, len(line) + 1)
            for n in range(1, min(order, end) + 1)
        )
    before = Counter(gram[1:] for gram in seen)
    count = {g: seen[g] if len(g) == order or g[0] == "<s>" else before[g] for g in seen}

    def discount(gram):
        if len(gram) > 1 and seen[gram] <= prune:
            return count[gram]
        n = Counter(c for g, c in count.items() if len(g) == len(gram))
        d = [0]
        if n[1] and n[2] and n[3]:
            d = [k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)]
        return (d if min(d) > 0 else [0.5, 1, 1.5])[min(count[gram], 3) - 1]

    def prob(context, word):
        lower = prob(context[1:], word) if context else 1 / len(words)
        after = [gram for gram in count if gram[:-1] == context]
        if not after:
            return lower
        own = (
            count[(*context, word)] - discount((*context, word)) if (*context, word) in count else 0
        )
        return (own + sum(map(discount, after)) * lower) / sum(count[gram] for gram in after)

    return lambda history, word: prob(("<s>", *history)[1 - order :] if order > 1 else (), word)


WORDS = ["<eos>", "<unk>", *"abcdef"]
sentences = st.lists(st.sampled_from("aaaabbbccde"), max_size=7)


def estimate(ids, vocab, recipe, size, capacity, spilling):
    """With partitions of about `size` tokens, whose repeats are merged above `capacity`."""
    with (
        pytest.MonkeyPatch.context() as patch,
        open_workers() as workers,
        open_workspace(Path(), workers) as workspace,
    ):
        patch.setattr(stages, "CHUNK", 5 if size < 100 else 500)
        patch.setattr(build, "UNEVENNESS", 0)
        patch.setattr(budget.Budget, "partition_size", lambda *_: size)
        patch.setattr(build.Estimator, "budget", lambda _: budget.Budget(capacity, 10**9))
        workspace.spilling = spilling
        estimator = build.Estimator(recipe, workspace, workers)
        return estimator.run(estimator.store_text([ids]), vocab).trie(workspace)


@given(
    st.lists(sentences, min_size=1, max_size=25),
    sentences,
    st.integers(1, 8),
    st.integers(0, 2),
    st.tuples(st.sampled_from([3, 11, 1000]), st.sampled_from([4, 1000]), st.booleans()),
)
@settings(max_examples=60)
def test_kneser_ney_follows_its_definition(text, history, order, prune, partitioning):
    vocab = Vocab(WORDS, [0] * len(WORDS))
    ids = vocab.encode(word for line in text for word in [*line, "<eos>"])
    counted = estimate(ids, vocab, build.Recipe(order, prune=[0, prune][:order]), *partitioning)
    model, prob = CountModel(vocab, make_tokenizer(), counted), textbook(text, WORDS, order, prune)
    for words in (history, text[0]):
        [row] = model.next_logprobs(model.advance([model.start()], [vocab.encode(words)]))
        assert np.exp(row) == pytest.approx([prob(words, word) for word in WORDS], rel=1e-4)


def zipf_text(tokens, words):
    ids = np.minimum(np.random.default_rng(0).zipf(1.3, tokens) - 1, words - 1).astype(np.int32)
    vocab = Vocab(["the", "<eos>", "<unk>", *map(str, range(words - 3))], np.zeros(words))
    return np.append(ids, np.int32(vocab.eos)), vocab


@pytest.mark.parametrize("recipe", [{}, {"prune": (1, 1, 2)}, {"kneser_ney": False}])
def test_the_model_is_the_same_to_the_bit_whatever_the_budget(recipe):
    ids, vocab = zipf_text(30_000, 3000)
    whole, _ = build.estimate(ids, vocab, 5, **recipe)
    for partitioning in [(7000, 10**6, False), (900, 1000, True)]:
        parted = estimate(ids, vocab, build.Recipe(5, **recipe), *partitioning)
        assert parted.sizes == whole.sizes
        assert all(map(np.array_equal, parted.columns, whole.columns))
    assert not os.listdir()


def test_nodes_numbered_in_64_bits_score_the_same(monkeypatch):
    assert (trie.node_type(2**31 - 1), trie.node_type(2**31)) == (np.int32, np.int64)
    ids, vocab = zipf_text(300, 20)
    narrow, _ = build.estimate(ids, vocab, 4)
    monkeypatch.setattr(build, "node_type", lambda nodes: np.int64)
    wide, _ = build.estimate(ids, vocab, 4)
    assert wide.first.dtype == np.int64
    question = np.full((1, 3), -1, np.int32), ids, np.array([len(ids)]), False, vocab.eos, 20
    scores = [queries.score(*own.columns, *question)[0] for own in (narrow, wide)]
    assert np.array_equal(*scores)


def train(text, **settings):
    Path("text.txt").write_text(text, "utf-8")
    return nextword.load(lm_count.train(lm_count.Settings(train="text.txt", **settings)))


def test_the_penn_treebank_gives_kenlms_counts_and_the_published_perplexity():
    facts = nextword.load(lm_count.train()).info()
    assert facts["sizes"][1:] == [264_990, 586_558, 717_733, 737_952]
    assert facts["scores"]["test"]["perplexity"] == pytest.approx(141.19, abs=0.02)


def test_maximum_likelihood_is_the_chain_rule_over_frequencies():
    model = train("a b\na c\nb a b\n", order=2, smoothing="mle", arpa="mle.arpa")
    assert math.exp(model.score("a b").logprob) == pytest.approx(2 / 3 * 2 / 3 * 2 / 3)
    assert model.score("c a").logprob == -math.inf
    assert model.predict("never-seen", 1)[0] == ("a", pytest.approx(3 / 10))
    assert nextword.load("mle.arpa").score("c a").logprob < -99


@pytest.mark.parametrize("order", [1, 3, 8])
@pytest.mark.parametrize(
    ("text", "tokenizer"),
    [("one\n", "space"), ("a b c\nb c d\n" * 9, "space"), ("abab abba\n" * 50, "char")],
)
def test_awkward_corpora_give_valid_models_that_read_back(text, tokenizer, order):
    model = train(text, order=order, tokenizer=tokenizer, arpa="lm.arpa.gz")
    assert np.exp(model.core.next_logprobs([model.context("a").state])).sum() == pytest.approx(1)
    for line in ("b a zzz d", text.split("\n")[0]):
        score = model.score(line)
        again = nextword.load("lm.arpa.gz").score(" ".join(score.tokens[:-1]))
        assert math.isfinite(score.logprob) and again.logprob == pytest.approx(
            score.logprob, abs=1e-4
        )


@pytest.mark.parametrize(
    ("size", "expected"), [("2G", 2e9), ("500MB", 5e8), ("1.5 GiB", 1.5 * 2**30), ("70", 70)]
)
def test_sizes_are_read_as_people_type_them(size, expected):
    assert budget.parse_size(size, "--memory") == expected


@pytest.mark.parametrize("size", ["", "0", "-1G", "2X", "G", "1e999", "two"])
def test_a_bad_size_is_refused(size):
    with pytest.raises(UserError, match="--memory cannot be"):
        budget.parse_size(size, "--memory")


@pytest.fixture(scope="module")
def long_text(tmp_path_factory):
    ids, vocab = zipf_text(3_000_000, 30_000)
    path = tmp_path_factory.mktemp("long") / "text.txt"
    path.write_text(" ".join(vocab.decode(ids.tolist())).replace("<eos>", "\n"))
    return path


def start_counting(text, *flags, before=""):
    code = f"{before}\nimport lm_count; lm_count.main()"
    command = [sys.executable, "-c", code, "--train", str(text), "--out", "model", *flags]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env)


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and /proc")


@linux_only
def test_the_memory_budget_holds(long_text):
    peak = "open('/proc/self/status').read().split('VmHWM:')[1].split()[0]"
    report = f"import atexit, sys; atexit.register(lambda: print({peak}, file=sys.stderr))"
    with start_counting(long_text, "--memory", "330MB", "--order", "8", before=report) as process:
        messages = process.stderr.read()
    assert process.returncode == 0 and "MB on disk" in messages
    assert int(messages.split()[-1]) * 1024 < 330e6


@linux_only
@pytest.mark.parametrize("mishap", ["kill", "full disk"])
def test_a_kill_or_a_full_disk_leaves_no_litter_and_the_old_model(long_text, mishap):
    before = train("a b\n", out="model").score("a b")
    files = sorted(Path().rglob("*"))
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000_000,) * 2)"
    flags = "--memory", "300MB", "--overwrite"
    with start_counting(
        long_text, *flags, before=limit if mishap == "full disk" else ""
    ) as process:
        if mishap == "kill":
            assert any(line.startswith("Distribute") for line in process.stderr)
            process.kill()
        else:
            assert "error: the disk is full" in process.stderr.read()
    assert process.returncode != 0 and sorted(Path().rglob("*")) == files
    assert nextword.load("model").score("a b") == before


def test_a_first_answer_does_not_wait_for_numba(models):
    code = (
        "import sys, nextword; model = nextword.load(sys.argv[1]); "
        "print(model.predict('the cat often')[0].word, model.score('the cat').logprob); "
        "assert 'numba' not in sys.modules"
    )
    command = [sys.executable, "-c", code, str(models("counts"))]
    word, logprob = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert word == "purrs"
    assert float(logprob) == nextword.load(models("counts")).score("the cat").logprob


def test_saving_replaces_only_a_model_and_only_when_asked():
    train("a b\n", out="model", arpa="lm.arpa")
    for output in (dict(out="model"), dict(arpa="lm.arpa")):
        with pytest.raises(UserError, match="--overwrite"):
            train("c d\n", **output)
    assert "c" in train("c d\n", out="model", overwrite=True).core.vocab.ids
    Path("model/notes.txt").touch()
    with pytest.raises(UserError, match="something other than one model"):
        train("e f\n", out="model", overwrite=True)
