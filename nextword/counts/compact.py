"""Compress a trie: bit-pack its integers, and quantise its weights to 8 bits."""

import itertools

import numpy as np

from nextword.counts.trie import (
    PACKED_BLOCK,
    Packed,
    Parents,
    Quantised,
    SparseBackoffs,
    SparseFirst,
    Trie,
    read_only,
)

CODES = 256
BINS = 1 << 14  # of the histogram from which a codebook is made
LOG_ZERO_BIN, ZERO_BIN = 0, 1  # hold one value each, and have a code each
LARGEST = 256.0  # nats. Greater magnitudes share a bin
CHUNK = 1 << 18  # values handled at once
PADDING = 2  # words after the last block, since a reader takes two at a time


def compact(trie: Trie) -> Trie:
    """The compressed form of a plain trie."""
    is_parent, parents, offsets = _parents(trie)
    orders = [trie.nodes(n) for n in range(1, len(trie.sizes) + 1)]
    edges = np.cumsum([0, *(np.count_nonzero(is_parent[order]) for order in orders[:-1])])
    weights = quantise(trie.backoffs[is_parent], list(map(slice, edges[:-1], edges[1:])))
    return Trie(
        pack(trie.words),
        quantise(trie.logprobs, orders),
        SparseBackoffs(parents, weights),
        SparseFirst(parents, pack(offsets)),
        trie.sizes,
    )


def compact_bytes(trie: Trie) -> int:
    """The size of what `compact` would give."""
    _, parents, offsets = _parents(trie)
    total = parents.flags.nbytes + parents.ranks.nbytes
    total += len(trie.logprobs) + len(offsets) - 1 + (2 * len(trie.sizes) - 1) * CODES * 4
    for column in (trie.words, offsets):
        blocks = _block_table(column)
        total += blocks.nbytes + (int(blocks[-1, 1]) + PADDING) * 8
    return total


def _parents(trie: Trie) -> tuple[np.ndarray, Parents, np.ndarray]:
    """Which nodes are parents, as booleans and as bits; and `SparseFirst.offsets`, unpacked."""
    is_parent = (trie.first[1:] > trie.first[:-1]) | (trie.backoffs != 0)
    words = np.pad(is_parent, (0, 64 - len(is_parent) % 64)).reshape(-1, 64)
    flags = np.packbits(words, bitorder="little").view("<u8")
    counts = np.count_nonzero(words, axis=1)
    offsets = trie.first[np.append(is_parent, True)]
    offsets -= np.arange(len(offsets), dtype=offsets.dtype)
    ranks = _unsigned(np.cumsum(counts) - counts)
    return is_parent, Parents(read_only(flags), read_only(ranks)), offsets


def _unsigned(values: np.ndarray) -> np.ndarray:
    return values.astype(np.promote_types(np.uint32, np.min_scalar_type(values.max())))


def pack(column: np.ndarray) -> Packed:
    """Non-negative integers, each block of them in as few bits as its range needs."""
    blocks = _block_table(column)
    bits = np.zeros(int(blocks[-1, 1]) + PADDING, np.uint64)
    for start in range(0, len(column), CHUNK):
        values = _in_blocks(column[start : start + CHUNK])
        own = blocks[start // PACKED_BLOCK :][: len(values) + 1].astype(np.int64)
        offsets = (values - own[:-1, :1]).astype(np.uint64).ravel()
        widths = np.diff(own[:, 1])[:, None]
        places: np.ndarray = own[:-1, 1:] * 64 + widths * np.arange(PACKED_BLOCK)  # in bits
        at, shifts = places.ravel() >> 6, (places.ravel() & 63).astype(np.uint64)
        np.add.at(bits, at, offsets << shifts)  # fields never overlap, so adding sets their bits
        np.add.at(bits, at + 1, offsets >> np.uint64(1) >> (np.uint64(63) - shifts))
    return Packed(read_only(blocks), read_only(bits))


def _in_blocks(values: np.ndarray) -> np.ndarray:
    return np.pad(values, (0, -len(values) % PACKED_BLOCK), "edge").reshape(-1, PACKED_BLOCK)


def _block_table(column: np.ndarray) -> np.ndarray:
    starts = np.arange(0, len(column), PACKED_BLOCK)
    least = np.minimum.reduceat(column, starts)
    widths = np.frexp(np.maximum.reduceat(column, starts) - least)[1]
    table = np.column_stack([np.append(least, 0), np.append(0, np.cumsum(widths, dtype=np.int64))])
    return _unsigned(table)


def quantise(column: np.ndarray, orders: list[slice]) -> Quantised:
    """Logs as 8-bit codes, with a codebook for each order. 0 and -inf stay exact."""
    codes = np.empty(len(column), np.uint8)
    codebook = np.zeros((len(orders), CODES), np.float32)
    for row, order in zip(codebook, orders, strict=True):
        edges = [*range(order.start, order.stop, CHUNK), order.stop]
        parts = list(itertools.starmap(slice, itertools.pairwise(edges)))
        counts, sums = np.zeros(BINS), np.zeros(BINS)
        for part in parts:
            bins = _bins(column[part])
            counts += np.bincount(bins, minlength=BINS)
            sums += np.bincount(bins, column[part], BINS)
        code_of = _codes(counts)
        members = np.bincount(code_of, counts, CODES)
        np.divide(np.bincount(code_of, sums, CODES), members, out=row, where=members > 0)
        for part in parts:
            codes[part] = code_of.take(_bins(column[part]))
    return Quantised(read_only(codes), read_only(codebook))


def _bins(logs: np.ndarray) -> np.ndarray:
    """Bins are finest near 0: the likeliest events are scored most often, and weigh most."""
    roots = np.copysign(np.sqrt(np.minimum(np.abs(logs) / LARGEST, 1)), logs)
    bins = ((roots + 1) * (BINS / 2 - 2)).astype(np.intp) + 2
    bins[logs == 0] = ZERO_BIN
    bins[logs == -np.inf] = LOG_ZERO_BIN
    return bins


def _codes(counts: np.ndarray) -> np.ndarray:
    """Each bin's code. Squared error is least with codes as dense as the cube root of the values'
    density. Empty bins count a little, so that distant outliers do not share a code."""
    used = counts[2:] > 0
    if used.sum() <= CODES - 2:
        return np.append([LOG_ZERO_BIN, ZERO_BIN], np.cumsum(used) + 1).astype(np.uint8)
    shares = np.cbrt(counts[2:])
    spanned = slice(used.argmax(), len(used) - used[::-1].argmax())
    shares[spanned] += shares.sum() / 8 / (spanned.stop - spanned.start)
    codes = np.minimum((np.cumsum(shares) - shares / 2) / shares.sum() * (CODES - 2), CODES - 3)
    return np.append([LOG_ZERO_BIN, ZERO_BIN], codes + 2).astype(np.uint8)
