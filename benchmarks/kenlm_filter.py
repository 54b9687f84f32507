"""The peer for `nextword filter`: perplexity filtering with sentencepiece and kenlm, on every core.

usage: kenlm_filter.py PIECES.model LM.bin IN.jsonl OUT.jsonl SHARE
"""

import json
import math
import multiprocessing
import os
import sys

import kenlm
import sentencepiece

pieces_file, model_file, source, target, share = sys.argv[1:]
pieces = sentencepiece.SentencePieceProcessor(model_file=pieces_file)
model = kenlm.Model(model_file)


def bits_per_character(record: str) -> float:
    text = json.loads(record)["text"]
    lines = (" ".join(pieces.encode_as_pieces(line)) for line in text.split("\n"))
    return -sum(map(model.score, lines)) * math.log2(10) / (len(text) + 1)


pool = multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0)))
with pool, open(source, encoding="utf-8") as records:
    scores = list(pool.imap(bits_per_character, records, chunksize=256))
cut = sorted(scores)[round(float(share) * len(scores)) - 1]
with open(source, encoding="utf-8") as records, open(target, "w", encoding="utf-8") as out:
    for record, score in zip(records, scores, strict=True):
        if score <= cut:
            print(json.dumps(json.loads(record) | {"bits_per_character": score}), file=out)
