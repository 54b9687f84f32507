"""What each verb of the `nextword` command does: call a task, and print its result."""

import codecs
import dataclasses
import itertools
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nextword.api import load
from nextword.console import log, progress, to_json
from nextword.errors import UserError, needs_extra
from nextword.files import open_output, refuse_existing, refuse_input, write_json
from nextword.models.counts import CountModel
from nextword.models.saved import open_model
from nextword.options import from_flags
from nextword.tasks.generate import Writing, write
from nextword.tasks.info import info as describe
from nextword.tasks.mix import mix as fit_mixture
from nextword.tasks.prompts import name_unknown
from nextword.tasks.vectors import open_vectors
from nextword.text.reading import read_exact_lines, read_lines


def _lines(flags: Namespace) -> Iterable[str]:
    return progress(read_lines(flags.file, flags.encoding), "lines")


def _typed(words: list[str], flags: Namespace) -> str:
    return "\n".join(read_lines("-", flags.encoding)) if words == ["-"] else " ".join(words)


def _listed(name: str | None, flags: Namespace) -> list[str]:
    lines = read_lines(name, flags.encoding) if name else ()
    return [line.strip() for line in lines if line.strip()]


def predict(flags: Namespace) -> None:
    """The likeliest next words, with their probabilities."""
    model, ban = load(flags.model), flags.ban + _listed(flags.ban_file, flags)
    context = model.context(_typed(flags.text, flags))
    name_unknown([context.prompt])
    candidates = model.predict(context, flags.top, flags.prefix, ban)
    if flags.prefix and not candidates:
        log.warning("No word that the model may offer begins with %s", flags.prefix)
    if flags.json:
        print(to_json({"context": context.text, "candidates": candidates}))
    else:
        sys.stdout.writelines(f"{prob:.4f}\t{word}\n" for word, prob in candidates)


def score(flags: Namespace) -> None:
    """Each line's natural log-probability and perplexity."""
    model = load(flags.model)
    context = model.context(flags.context)
    name_unknown([context.prompt])
    if not flags.json:
        log.info("log-probability (natural log)\tperplexity\ttext, with [unknown words]?")
    for line in model.score_lines(_lines(flags), context):
        if flags.json:
            print(to_json(line))
            continue
        marked = [f"[{token}]?" if token in line.oov else token for token in line.tokens]
        text = model.core.tokenizer.join(marked[:-1]) if line.oov else line.text
        print(f"{line.logprob:.4f}\t{line.perplexity:.2f}\t{' '.join(text.split())}")
        if flags.tokens:
            print(*map("  {:.4f}\t\t{}".format, line.token_logprobs, marked), sep="\n")


def eval(flags: Namespace) -> None:
    """Perplexity, accuracy and bits per character over a whole text."""
    result = load(flags.model).eval(_lines(flags), flags.stream)
    if flags.json:
        print(to_json(result))
        return
    how = "as a stream" if flags.stream else "with each line afresh"
    print(f"Perplexity: {result.perplexity:.2f} {how}")
    print(f"Tokens: {result.tokens:,}, of which {result.oov:,} are unknown")
    print(f"Perplexity without unknown words: {result.perplexity_without_oov:.2f}")
    print(f"Accuracy: {result.top1:.1%} top-1, {result.top5:.1%} top-5")
    print(f"Bits per character: {result.bits_per_character:.3f}")


def generate(flags: Namespace) -> None:
    """Write on from a prompt, by sampling or by beam search."""
    how = from_flags(Writing, flags)
    how = dataclasses.replace(how, ban=(*how.ban, *_listed(flags.ban_file, flags)))
    if not 1 <= flags.count <= (how.beam_size or flags.count):
        raise UserError("--count must be 1 or more, and no more than --beam-size")
    context = load(flags.model).context(_typed(flags.prompt, flags))
    name_unknown([context.prompt])
    for pieces in write(context, how, flags.count):
        if flags.json:
            print(to_json({"prompt": context.text, "text": "".join(pieces).lstrip(" ")}))
            continue
        print(context.text, end="")
        for piece in pieces:
            print(piece, end="", flush=True)
        print()


def mix(flags: Namespace) -> None:
    """Save a mixture of models, with weights fitted to held-out text."""
    how = {name: getattr(flags, name) for name in ("cache", "stream", "encoding", "overwrite")}
    facts = fit_mixture(flags.model, flags.tune, flags.out, **how)
    if flags.json:
        print(to_json(facts))
        return
    for path, weight in zip(flags.model, facts["weights"], strict=True):
        print(f"{weight:.3f}\t{path}")
    if flags.cache:
        print("Cache:", ", ".join(f"{name} {value:.3g}" for name, value in facts["cache"].items()))
    print(f"Perplexity on {flags.tune}: {facts['scores']['validation']['perplexity']:.2f}")


def rescore(flags: Namespace) -> None:
    """Pick the best of each n-best list, and print `id text`."""
    from nextword.tasks import rescore as task

    if flags.save_weights:
        refuse_input(flags.save_weights, [flags.nbest, flags.ref, *(flags.tune or ())])
        refuse_existing(Path(flags.save_weights), flags.overwrite)
    nbest = task.read_nbest(flags.nbest, flags.encoding)
    references = flags.ref and task.read_references(flags.ref, nbest, flags.encoding)
    if flags.tune:
        development = task.read_nbest(flags.tune[0], flags.encoding)
        truth = task.read_references(flags.tune[1], development, flags.encoding)
        model = open_model(flags.model)
        weights = task.tune(model, development, truth, lambda lists: progress(lists, "lists"))
        log.info("Weights: model %.4g, length %.4g, unknown %.4g", *weights)
    else:
        weights, model = task.read_weights(flags.weights), open_model(flags.model)
    if flags.save_weights:
        write_json(Path(flags.save_weights), weights._asdict())

    best = {}
    for id, text in progress(task.rescore(model, nbest, weights), "lists", len(nbest)):
        best[id] = text
        print(to_json({"id": id, "text": text}) if flags.json else f"{id} {text}")
    if references:
        first = {id: max(own, key=lambda h: h.score).text for id, own in nbest.items()}
        rates = (100 * task.error_rate(texts, references) for texts in (first, best))
        log.info("Word error rate: %.2f%% before, %.2f%% after", *rates)


def check(flags: Namespace) -> None:
    """Find likely errors, and rank their corrections."""
    from nextword.tasks.check import fix, read_pairs

    allow = [word for line in _listed(flags.allow, flags) for word in line.split()]
    pairs = read_pairs(flags.tune, flags.encoding) if flags.tune else None
    checker, threshold = load(flags.model).checker, flags.threshold
    if pairs is not None:
        threshold = checker.tune(pairs, allow)
        log.info("Tuned; next time give --threshold %g", threshold)
    if flags.fix and not flags.json:  # in the file's own encoding, with its own line ends
        lines = progress(read_exact_lines(flags.file, flags.encoding), "lines")
        fixed = itertools.starmap(fix, checker.check(lines, threshold, allow))
        sys.stdout.buffer.writelines(codecs.iterencode(fixed, flags.encoding, "replace"))
        return
    for number, (line, found) in enumerate(checker.check(_lines(flags), threshold, allow), 1):
        if flags.json:
            print(
                to_json({"line": number, "text": line, "errors": found, "fixed": fix(line, found)})
            )
            continue
        for start, _, word, corrections in found:
            print(f"{number}:{start + 1}\t{word}\t{', '.join(c.word for c in corrections)}")


def similar(flags: Namespace) -> None:
    """The words whose vectors are nearest, by cosine."""
    for neighbour in open_vectors(Path(flags.model)).similar(flags.word, flags.top):
        print(to_json(neighbour) if flags.json else f"{neighbour.cosine:.3f}\t{neighbour.word}")


def export(flags: Namespace) -> None:
    """Write a model as ARPA, ONNX or word2vec's text format."""
    path, out = Path(flags.model), Path(flags.out)
    refuse_input(flags.out, [flags.model])
    if flags.int8 and flags.format != "onnx":
        raise UserError("--int8 is for --format onnx; leave it out")
    if flags.format == "onnx":
        with needs_extra("onnx"):
            from nextword.onnx.export import export_onnx
        export_onnx(path, out, flags.int8, flags.overwrite)
        return
    refuse_existing(out, flags.overwrite)
    if flags.format == "vectors":
        vectors = open_vectors(path)
        with open_output(out) as stream:
            vectors.write(stream)
        return
    from nextword.counts.arpa import save_arpa

    if not isinstance(model := open_model(path), CountModel):
        raise UserError(f"ARPA holds only count models, and {path} is not one; use lm_count.py")
    save_arpa(model.trie, model.vocab, out)


def info(flags: Namespace) -> None:
    """What a model is, what it was trained on, and how good it is."""
    facts = describe(Path(flags.model))
    print(to_json(facts) if flags.json else "\n".join(_outline(facts)))


def _outline(facts: dict[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in facts.items():
        if name == "members":
            value = {f"member {number}": member for number, member in enumerate(value, 1)}
        if name == "curve" or value is None or value == [] or value == {}:
            continue
        if isinstance(value, dict):
            yield f"{indent}{name}:"
            yield from _outline(value, indent + "  ")
        else:
            yield f"{indent}{name}: {round(value, 5) if isinstance(value, float) else value}"


def serve(flags: Namespace) -> None:
    """Serve models over HTTP, with a page to try them on."""
    with needs_extra("serve"):
        from nextword.web.server import serve
    serve(flags.model, flags.host, flags.port, flags.allow_host)
