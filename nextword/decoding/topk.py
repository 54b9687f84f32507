"""The k largest scores, found without sorting them all."""

import numpy as np

from nextword.errors import UserError

MIN_PROBE = 256  # values looked at to find a threshold
MAX_SORTED = 500  # more survivors than this are partitioned before they are sorted


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The indices of the `count` largest finite values, best first; ties go to the lower index."""
    if count < 1:
        raise UserError(f"--top cannot be {count}; it must be 1 or more")
    # The k-th best of any part is a lower bound on the k-th best of all. Ids are ranked by
    # frequency, so the first part gives a tight one.
    probe = values[: max(MIN_PROBE, 8 * count, len(values) // 32)].copy()
    probe.sort()
    threshold = probe[-count] if count <= len(probe) else -np.inf
    indices = (values >= threshold if threshold > -np.inf else values > threshold).nonzero()[0]
    if len(indices) > MAX_SORTED + count:
        indices = indices[values[indices] >= np.partition(values[indices], -count)[-count]]
    return indices[(-values[indices]).argsort(kind="stable")[:count]]
