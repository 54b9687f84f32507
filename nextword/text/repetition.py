"""How much of a text repeats what came shortly before. Compiled, so import this late."""

import numpy as np

from nextword.compiled import FNV_PRIME, GOLDEN_RATIO, compiled, u

SHINGLE = 16  # bytes
SLOT_BITS = 12  # so that about the last 4,000 shingles are remembered


def repeated_shares(texts: list[bytes]) -> np.ndarray:
    """For each text, the share of its 16-byte shingles that it has had lately."""
    ends = np.cumsum([len(text) for text in texts], dtype=np.int64)
    return _repeated_shares(np.frombuffer(b"".join(texts), np.uint8), ends)


@compiled
def _repeated_shares(data: np.ndarray, ends: np.ndarray) -> np.ndarray:
    shares, start = np.zeros(len(ends)), 0
    recent = np.zeros(1 << SLOT_BITS, np.uint64)
    for text, end in enumerate(ends):
        older, newer, repeats = u(0), u(0), 0  # the shingle's two halves
        for at in range(start, end):
            older, newer = older << u(8) | newer >> u(56), newer << u(8) | u(data[u(at)])
            hash = (older * FNV_PRIME + newer) * GOLDEN_RATIO
            slot, entry = hash >> u(64 - SLOT_BITS), hash + u(text + 1)  # no other text's matches
            repeats += recent[slot] == entry
            recent[slot] = entry
        shares[text] = repeats / max(end - start - SHINGLE, 1)
        start = end
    return shares
