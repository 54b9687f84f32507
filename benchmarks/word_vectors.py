"""Word vectors on SimLex-999, beside gensim's word2vec trained on the same novels."""

import sys

from common import arguments, report, timed
from gensim.models import KeyedVectors, Word2Vec
from gensim.test.utils import datapath
from novels import prepare

prepare(arguments(__doc__, data="the folder of data sets").data)
export = ["export", "novels-rnn", "--format", "vectors", "--out", "vectors.txt", "--overwrite"]
timed([sys.executable, "-m", "nextword", *export])
vectors = {"nextword": KeyedVectors.load_word2vec_format("vectors.txt")}
recipes = {"its defaults": {}, "300 wide, window 2": dict(vector_size=300, window=2)}
for name, settings in recipes.items():
    vectors[f"word2vec, {name}"] = Word2Vec(corpus_file="novels.txt", workers=2, **settings).wv

with open(datapath("simlex999.txt")) as pairs, open("simlex.txt", "w") as known_to_all:
    for line in pairs:
        if all(word in own for word in line.upper().split()[:2] for own in vectors.values()):
            known_to_all.write(line)
for name, own in vectors.items():
    report(name, f"Spearman {own.evaluate_word_pairs('simlex.txt')[1].statistic:.3f}")
with open("simlex.txt") as kept:
    report("Pairs known to all", str(len(list(kept))))
