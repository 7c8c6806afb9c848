"""Textbook families of games, as payoff tensors `[players, actions, ..., actions]`.

Unlike Gaussian tables they have ties, symmetries, dominated strategies and many equilibria.
"""

from collections.abc import Callable

import numpy as np

from psro.metasolvers.base import Floats


def cournot(num_players: int, num_actions: int) -> Floats:
    """An action is a quantity. The price is `num_actions` less the total, and a unit costs 2."""
    quantities = _list_actions(num_players, num_actions)
    return quantities * (np.maximum(num_actions - quantities.sum(0), 0) - 2)


def bertrand(num_players: int, num_actions: int) -> Floats:
    """An action is a price. The lowest prices share a demand of `num_actions` less the price."""
    prices = _list_actions(num_players, num_actions)
    return prices * (num_actions - prices) * _share_among_highest(-prices)


def public_goods(num_players: int, num_actions: int) -> Floats:
    """An action is a contribution. Their sum is multiplied by 1.6 and shared equally."""
    contributions = _list_actions(num_players, num_actions)
    return 1.6 * contributions.mean(0) - contributions


def pure_coordination(num_players: int, num_actions: int) -> Floats:
    """If all take one action, it pays 2 to the player of the same index and 1 to the others."""
    actions = _list_actions(num_players, num_actions)
    return (np.ptp(actions, axis=0) == 0) * (1.0 + (actions == _list_players(num_players)))


def minimum_effort(num_players: int, num_actions: int) -> Floats:
    """Each earns the lowest effort, less half of its own. Any common effort is an equilibrium."""
    efforts = _list_actions(num_players, num_actions)
    return efforts.min(0) - efforts / 2


def first_price_auction(num_players: int, num_actions: int) -> Floats:
    """An action is a bid, which the winner pays. Player i values the item at `num_actions` - i."""
    bids = _list_actions(num_players, num_actions)
    return (num_actions - _list_players(num_players) - bids) * _share_among_highest(bids)


def second_price_auction(num_players: int, num_actions: int) -> Floats:
    """As `first_price_auction`, but the winner pays the second highest bid."""
    bids = _list_actions(num_players, num_actions)
    price = np.sort(bids, 0)[-2]
    return (num_actions - _list_players(num_players) - price) * _share_among_highest(bids)


def all_pay_auction(num_players: int, num_actions: int) -> Floats:
    """As `first_price_auction`, but every bid is paid."""
    bids = _list_actions(num_players, num_actions)
    return (num_actions - _list_players(num_players)) * _share_among_highest(bids) - bids


def travellers_dilemma(num_players: int, num_actions: int) -> Floats:
    """Claims start at 2. All get the lowest; unless all tie, +2 if they made it and else -2."""
    claims = 2 + _list_actions(num_players, num_actions)
    lowest = claims.min(0)
    return lowest + np.where(claims == lowest, 2, -2) * (claims.max(0) > lowest)


def beauty_contest(num_players: int, num_actions: int) -> Floats:
    """Each loses its squared distance from 0.4 of the mean. Iterated dominance leaves action 0."""
    guesses = _list_actions(num_players, num_actions)
    return -((guesses - 0.4 * guesses.mean(0)) ** 2)


FAMILIES: dict[str, Callable[[int, int], Floats]] = {
    "Cournot": cournot,
    "Bertrand": bertrand,
    "public goods": public_goods,
    "pure coordination": pure_coordination,
    "minimum effort": minimum_effort,
    "first-price auction": first_price_auction,
    "second-price auction": second_price_auction,
    "all-pay auction": all_pay_auction,
    "traveller's dilemma": travellers_dilemma,
    "beauty contest": beauty_contest,
}


def _list_actions(num_players: int, num_actions: int) -> Floats:
    """Each player's action in every profile."""
    return np.indices((num_actions,) * num_players, np.float64)


def _list_players(num_players: int) -> Floats:
    """Each player's index, to broadcast against `_list_actions`."""
    return np.arange(num_players, dtype=np.float64).reshape(-1, *[1] * num_players)


def _share_among_highest(scores: Floats) -> Floats:
    is_highest = scores == scores.max(0)
    return np.asarray(is_highest / is_highest.sum(0))
