"""Make a second set for decoding.py: held-out e-mail sentences, spoken by Piper over a noisy
telephone line and heard by wav2vec2. Needs piper-tts, transformers, torch and scipy."""

import json
import random
from pathlib import Path

import numpy as np
import spoken
import torch
from common import arguments
from huggingface_hub import hf_hub_download
from piper import PiperVoice
from scipy.signal import resample_poly
from transformers import AutoModelForCTC, AutoProcessor

VOICES = [
    "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "en/en_US/john/medium/en_US-john-medium",
]
RECOGNISER = "facebook/wav2vec2-base-960h"
SIZES = {"dev": 120, "test": 200}
SIGNAL_TO_NOISE = 15  # decibels


def load_voice(name: str) -> PiperVoice:
    files = [hf_hub_download("rhasspy/piper-voices", name + end) for end in (".onnx", ".onnx.json")]
    return PiperVoice.load(*files)


def speak(voice: PiperVoice, text: str, rng: np.random.Generator) -> np.ndarray:
    """16 kHz audio that has been through an 8 kHz channel with white noise."""
    audio = np.concatenate(
        [part.audio_float_array for part in voice.synthesize(text.lower() + ".")]
    )
    audio = np.pad(resample_poly(audio, 8000, voice.config.sample_rate), 1600)
    audio += rng.normal(0, audio.std() * 10 ** (-SIGNAL_TO_NOISE / 20), len(audio))
    return resample_poly(audio, 2, 1)


def main() -> None:
    flags = arguments(__doc__, corpora="holds mail.train.jsonl, mail.dev.jsonl and novels/")
    seen = set(spoken.general_text(flags.corpora))
    unseen = set(spoken.mail(flags.corpora / "mail.dev.jsonl")) - seen
    sentences = sorted(text for text in unseen if 5 <= len(text.split()) <= 14)
    random.Random(0).shuffle(sentences)
    voices, rng = list(map(load_voice, VOICES)), np.random.default_rng(0)
    processor = AutoProcessor.from_pretrained(RECOGNISER)
    recogniser = AutoModelForCTC.from_pretrained(RECOGNISER)
    out = Path("synthetic")
    out.mkdir(exist_ok=True)
    (out / "labels.json").write_text(json.dumps(processor.tokenizer.get_vocab()))
    for split, size in SIZES.items():
        texts, logits = {f"{split}-{n}": sentences.pop() for n in range(size)}, {}
        for number, (id, text) in enumerate(texts.items()):
            audio = speak(voices[number % len(voices)], text, rng)
            with torch.inference_mode():
                heard = recogniser(**processor(audio, sampling_rate=16_000, return_tensors="pt"))
            logits[id] = heard.logits[0].numpy().astype(np.float16)
        np.savez_compressed(out / f"{split}.npz", **logits)
        (out / f"{split}.ref.txt").write_text("".join(f"{i} {t}\n" for i, t in texts.items()))


if __name__ == "__main__":
    main()
