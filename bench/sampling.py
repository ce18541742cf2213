"""Seeded, stratified splits, for any kind of data."""

import numpy as np


def stratify(labels: np.ndarray, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sorted indices of the rest and of a share of each class. Every class keeps a member in the rest."""
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    counts = np.bincount(labels)
    rank = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    taken = rank < np.repeat(np.minimum(np.maximum(np.rint(share * counts), 1), counts - 1), counts)
    return np.sort(order[~taken]), np.sort(order[taken])
