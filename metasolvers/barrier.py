"""A Nash mixture over N policies whose payoffs J are smooth functions of the mixture x.

Both methods keep every share above 0. They seek a `slack` that makes J + slack level, with
x * slack = tau * w for fixed shares w. The gap is then at most tau, which they drive to 0.
A point is a plain dict, and a step gives the next one, or None if it leads nowhere.
"""

from typing import Any, Protocol

import numpy as np

from psro.metasolvers.base import Floats

Point = dict[str, Any]

NEWTON_STEPS, PATH_STEPS = 40, 2000
CORRECTIONS = 5  # at most, for one step along the path
ON_PATH = 1e-3  # the length of a correction that is small enough to be the last
JAMMED = 1e-4  # the shortest stride


class RestrictedGame(Protocol):
    def payoffs(self, mixture: Floats, /) -> Floats:
        """What each policy earns [N] amid a crowd that plays `mixture`."""

    def jacobian(self, mixture: Floats, /) -> Floats:
        """The derivative of payoff i by share j [N, N]."""


def start_newton(game: RestrictedGame, mixture: Floats) -> Point:
    payoffs = game.payoffs(mixture)
    gap = payoffs.max() - mixture @ payoffs
    slack = payoffs.max() - payoffs + gap
    return {"mixture": mixture, "payoffs": payoffs, "slack": slack, "stride": 0.5, "steps": 0}


def newton(game: RestrictedGame, point: Point) -> Point | None:
    """A primal-dual interior-point step. It is quick, but may jam if the game is not monotone."""
    mixture, payoffs, slack = point["mixture"], point["payoffs"], point["slack"]
    # The longer the last stride was, the lower this one aims.
    aim = max(0.03, (1 - point["stride"]) ** 2) * (mixture @ slack) / len(mixture) / mixture
    residual = np.append(aim + payoffs - payoffs.max(), 0)
    growth = _solve(_linearised(game, mixture, slack), residual)[:-1]
    change = aim - slack * (1 + growth)
    stride = float(0.99 / max(0.99, -growth.min(), -(change / slack).min()))
    if point["steps"] == NEWTON_STEPS or not (stride > JAMMED and np.isfinite(growth).all()):
        return None
    moved = _at(game, mixture * (1 + stride * growth))
    return moved | {"slack": slack + stride * change, "stride": stride, "steps": point["steps"] + 1}


def start_path(game: RestrictedGame, mixture: Floats) -> Point:
    """With `mixture` as w. Where tau is large, it is the only solution."""
    point = _at(game, mixture)
    tau = 100 * (np.ptp(point["payoffs"]) + np.abs(game.jacobian(mixture) * mixture).max()) or 1
    place = np.log(np.append(mixture, tau))
    tangent = np.append(np.zeros(len(mixture)), -1)
    return point | {"w": mixture, "place": place, "tangent": tangent, "stride": 1.0, "steps": 0}


def path(game: RestrictedGame, point: Point) -> Point | None:
    """A step along the curve of solutions in (log x, log tau), which may turn back in tau.

    For almost any w it ends at an equilibrium, whether or not the game is monotone.
    """
    stride, tangent = point["stride"], point["tangent"]
    if point["steps"] == PATH_STEPS or stride < JAMMED:
        return None
    point = point | {"steps": point["steps"] + 1}
    place, allowed = point["place"] + stride * tangent, 0.5 * stride + ON_PATH
    for count in range(CORRECTIONS):
        here = _at(game, np.exp(place[:-1]))
        mixture, size = here["mixture"], len(here["mixture"])
        slack = np.exp(place[-1]) * point["w"] / mixture
        # The unknowns are log x, the level and log tau. The last row holds a correction to a plane.
        system = np.pad(_linearised(game, mixture, slack), (0, 1))
        system[:size, -1], system[-1] = -slack, np.insert(tangent, size, 0)
        sides = np.zeros((size + 2, 2))
        sides[:size, 0], sides[-1, 1] = slack + here["payoffs"] - here["payoffs"].max(), 1
        correction, onward = np.delete(_solve(system, sides), size, 0).T
        if not (length := np.linalg.norm(correction)) <= allowed:
            break
        place, allowed = np.append(np.log(mixture), place[-1]) + correction, 0.5 * length
        if length <= ON_PATH:
            onward = onward / np.linalg.norm(onward)
            # The sign is constant along one curve, so a change of it is a jump to another.
            sign = float(np.linalg.slogdet(system)[0])
            if onward @ tangent < 0.7 or sign != point.get("sign", sign):
                break
            stride = min(stride * (2 if count < 3 else 1), size**0.5)
            return (
                point | here | {"place": place, "tangent": onward, "stride": stride, "sign": sign}
            )
    return point | {"stride": stride / 2}


def _at(game: RestrictedGame, shares: Floats) -> Point:
    mixture = shares / shares.sum()
    return {"mixture": mixture, "payoffs": game.payoffs(mixture)}


def _linearised(game: RestrictedGame, mixture: Floats, slack: Floats) -> Floats:
    """In log x, so that the smallest shares keep their precision, and in the level."""
    system = np.zeros((len(mixture) + 1,) * 2)
    system[:-1, :-1] = np.diag(slack) - game.jacobian(mixture) * mixture
    system[:-1, -1], system[-1, :-1] = 1, mixture
    return system


def _solve(system: Floats, sides: Floats) -> Floats:
    try:
        return np.asarray(np.linalg.solve(system, sides), np.float64)
    except np.linalg.LinAlgError:
        return np.full(sides.shape, np.nan)
