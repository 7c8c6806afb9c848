"""Colonel Blotto as a payoff function, with OpenSpiel's rules and action numbers."""

import itertools

import numpy as np


class Blotto:
    """The single highest bid takes a field. Those with most fields share 1, and the rest -1."""

    def __init__(self, coins: int = 5, fields: int = 3) -> None:
        splits = itertools.product(range(coins + 1), repeat=fields)
        self.bids = np.array([split for split in splits if sum(split) == coins], np.int8)

    def __call__(self, actions: np.ndarray) -> np.ndarray:
        bids = self.bids.T[:, np.ascontiguousarray(actions.T)]  # [fields, players, batch]
        highest = bids == bids.max(1, keepdims=True)
        fields = (highest & (highest.sum(1, np.int8, keepdims=True) == 1)).sum(0, np.int8)
        winners = fields == fields.max(0)
        count, players = winners.sum(0), len(winners)
        return (
            np.where(winners, 1 / count, -1 / np.maximum(players - count, 1)) * (count < players)
        ).T
