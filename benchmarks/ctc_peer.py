"""pyctcdecode with KenLM, for decoding.py. It holds NumPy below 2, so it has its own Python.

Usage: ctc_peer.py SET MODEL.bin TEXT. Reads lines of JSON, {split, alpha, beta, unk_score_offset},
and answers each with the decoded texts and the CPU seconds that they took.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from pyctcdecode import build_ctcdecoder

folder, model, text = map(Path, sys.argv[1:])
labels = json.loads((folder / "labels.json").read_text())
if isinstance(labels, dict):
    labels = sorted(labels, key=labels.get)
decoder = build_ctcdecoder(labels, str(model), unigrams=set(text.read_text().split()))
for request in map(json.loads, sys.stdin):
    utterances = dict(np.load(folder / f"{request.pop('split')}.npz"))
    decoder.reset_params(**request)
    began = time.process_time()
    texts = {id: decoder.decode(logits.astype(np.float32)) for id, logits in utterances.items()}
    print(json.dumps([texts, time.process_time() - began]), flush=True)
