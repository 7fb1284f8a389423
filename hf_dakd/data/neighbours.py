"""Exact search by dot product. Blocks keep the memory linear."""

import numpy as np
import torch

BLOCK_PRODUCTS = 2**25


def top_products(
    vectors: np.ndarray, keys: np.ndarray, count: int, own_keys_from: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's best keys and their products, best first. Vector i never gets the key `own_keys_from + i`."""
    table, block = torch.from_numpy(keys), max(1, min(1024, BLOCK_PRODUCTS // len(keys)))
    count = min(count, len(keys) - (own_keys_from is not None))
    places, best = np.empty((len(vectors), count), np.int64), np.empty((len(vectors), count), np.float32)
    for start in range(0, len(vectors), block):
        products = torch.from_numpy(vectors[start : start + block]) @ table.T
        if own_keys_from is not None:
            products.diagonal(own_keys_from + start).fill_(-torch.inf)
        best[start : start + block], places[start : start + block] = (part.numpy() for part in products.topk(count))
    return places, best


def nearest(vectors: np.ndarray, count: int, first: int = 0) -> np.ndarray:
    """The nearest others of each unit vector from the row `first` on."""
    return top_products(vectors[first:], vectors, count, own_keys_from=first)[0]
