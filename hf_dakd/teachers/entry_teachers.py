"""Embedders as teachers of an FAQ: for each text, a shortlist of entries and how likely each is."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ..data.entries import Entry, entry_keys, entry_sums, owners_of, unit, wording_counts
from ..data.labels import LabelSpace
from ..data.neighbours import nearest, top_products
from .expertise import pool

SHORTLIST = 16
DEFAULT_SCALE = 25.0
NEIGHBOURS = 10
# How much of a logged question's label comes from its neighbours.
SMOOTHING = 0.6


def adapt(vectors: np.ndarray, entries: Sequence[Entry]) -> np.ndarray:
    """Shrink the directions in which wordings of one entry differ. The first rows of `vectors` are the wordings'."""
    owners = owners_of(entries)
    if len(owners) < 2 * len(entries):
        return vectors
    wordings = vectors[: len(owners)]
    means = entry_sums(wordings, entries) / wording_counts(entries)[:, None]
    variances, directions = np.linalg.eigh(np.cov((wordings - means[owners]).T))
    return unit(vectors @ (directions / np.sqrt(variances + 2 * variances.mean() + 1e-12)).astype(np.float32))


def shortlists(vectors: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best entries and their dot products, best first."""
    return top_products(vectors, keys, SHORTLIST)


def weigh(
    queries: Sequence[np.ndarray], keys: Sequence[np.ndarray], right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The scale of each teacher's cosines and its expertise, from held-out queries; equal if there are none."""
    teachers = len(keys)
    if not len(right):
        return np.full(teachers, DEFAULT_SCALE / teachers), np.full(teachers, 1 / teachers)
    listed, _ = shortlists(np.concatenate(queries, 1), np.concatenate(keys, 1))
    # The right entry takes each place in the list in turn, so that a place says nothing.
    places = np.arange(len(right)) % listed.shape[1]
    listed = np.array(
        [
            np.insert(row[row != entry][: len(row) - 1], at, entry)
            for row, entry, at in zip(listed, right, places, strict=True)
        ]
    )
    cosines = np.stack(
        [np.einsum("nd,nld->nl", query, key[listed]) for query, key in zip(queries, keys, strict=True)], 1
    )
    labels = LabelSpace(tuple(map(str, range(listed.shape[1]))))
    heard, verdict = pool(cosines[..., 1:] - cosines[..., :1] if labels.binary else cosines, places, labels)
    scales, expertise = np.zeros(teachers), np.zeros(teachers)
    if verdict:
        scales[heard], expertise[heard] = verdict.scales, verdict.shares
    return scales, expertise


def label_texts(
    spaces: Sequence[np.ndarray], scales: np.ndarray, entries: Sequence[Entry]
) -> tuple[np.ndarray, np.ndarray]:
    """Shortlists and logits for the wordings and then the logged questions, whose vectors each of `spaces` holds."""
    owners = owners_of(entries)
    roots = np.sqrt(scales).tolist()
    vectors = np.concatenate([root * space for root, space in zip(roots, spaces, strict=True)], 1)
    keys = [root * entry_keys(space[: len(owners)], entries) for root, space in zip(roots, spaces, strict=True)]
    listed, logits = shortlists(vectors, np.concatenate(keys, 1))
    logged = slice(len(owners), None)
    if len(listed) == len(owners):
        return listed, logits
    own = _sparse(listed[logged], softmax(logits[logged], 1), len(entries))
    beliefs = sparse.vstack([_sparse(owners[:, None], np.ones((len(owners), 1)), len(entries)), own]).tocsr()
    # Questions come in clusters, so a logged question's neighbours correct the teachers where they are unsure.
    neighbours = nearest(unit(vectors), NEIGHBOURS, first=len(owners))
    averaging = _sparse(neighbours, np.full(neighbours.shape, 1 / neighbours.shape[1]), len(vectors))
    smoothed = (1 - SMOOTHING) * own + SMOOTHING * (averaging @ beliefs)
    chances = smoothed[np.arange(len(neighbours)).repeat(listed.shape[1]), listed[logged].flatten()]
    logits[logged] = 2 * np.log(chances.reshape(-1, listed.shape[1]) + 1e-9)
    return listed, logits


def _sparse(columns: np.ndarray, values: np.ndarray, width: int) -> sparse.csr_array:
    rows, count = columns.shape
    return sparse.csr_array((values.ravel(), columns.ravel(), np.arange(rows + 1) * count), (rows, width))
