"""The order of the rows in an epoch."""

from collections.abc import Iterator

import numpy as np
from torch.utils.data import Sampler

from ..data.collating import TokenisedRows

LEAST_LABELLED_SHARE = 0.1
BATCHES_SORTED_TOGETHER = 20


class MixedSampler(Sampler):
    """Every batch mixes labelled, unlabelled and source rows, of similar lengths.

    An epoch has each target row, and as many source rows again. Labelled rows repeat where unlabelled ones would swamp
    them. The order depends only on the seed, the epoch and the size of a whole update, so gradient accumulation,
    more processes and resuming all see the same rows.
    """

    def __init__(self, rows: TokenisedRows, update_size: int, seed: int, with_unlabelled: bool) -> None:
        self.lengths, self.update_size, self.seed, self.epoch = rows.tokens.lengths, update_size, seed, 0
        target, known = rows.domains == 0, ~np.isnan(rows.labels)
        labelled, unlabelled = np.flatnonzero(target & known), np.flatnonzero(target & ~known & with_unlabelled)
        sources = [np.flatnonzero(rows.domains == domain) for domain in np.unique(rows.domains[~target])]
        repeats = max(1, min(10, round(LEAST_LABELLED_SHARE * len(unlabelled) / max(1, len(labelled)))))
        quotas = [(labelled, repeats * len(labelled)), (unlabelled, len(unlabelled))]
        quotas += [(source, -(-(len(labelled) + len(unlabelled)) // len(sources))) for source in sources]
        self.quotas = [(members, quota) for members, quota in quotas if quota]

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return -(-sum(quota for _, quota in self.quotas) // self.update_size) * self.update_size

    def __iter__(self) -> Iterator[int]:
        generator = np.random.default_rng([self.seed, self.epoch])
        drawn, ranks = [], []
        for members, quota in self.quotas:
            # One fixed shuffle, read on from epoch to epoch, gets through all of a large source.
            cycle = np.random.default_rng(self.seed).permutation(members)
            rows = cycle[(self.epoch * quota + np.arange(quota)) % len(cycle)]
            drawn.append(rows)
            ranks.append((self.lengths[rows] + generator.random(quota)).argsort().argsort() / quota)
        rows, rank = np.concatenate(drawn), np.concatenate(ranks)
        order = np.resize(generator.permutation(len(rows)), len(self))
        pools = np.arange(len(order)) // (self.update_size * BATCHES_SORTED_TOGETHER)
        updates = order[np.lexsort((rank[order], pools))].reshape(-1, self.update_size)
        return iter(rows[generator.permutation(updates)].reshape(-1).tolist())
