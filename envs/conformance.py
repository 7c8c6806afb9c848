"""Checks that any game should pass. Run them on your own: `check_game(MyGame())`."""

import traceback
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from psro.envs.base import Dice, Env, Observation, as_arrays, spec
from psro.envs.expand import NoRecallError, NoTreeError, compile_tree, observation_keys
from psro.envs.probe import Moment, Probe
from psro.envs.symmetry import false_symmetry
from psro.envs.tree import Tree

NEEDS = ("num_players", "max_steps", "init", "step", "observe")
MAX_STEPS = 10_000  # of an episode, that are checked


class Fault(str):
    """A sentence on something that would stop a run, or make its results wrong."""


class Note(str):
    """A sentence on something that limits a run, or that may be meant."""


def check_game(env: Env, max_histories: int = 1_000_000) -> list[Fault | Note]:
    """What is wrong with `env`, each with its remedy, and the faults first. Empty if nothing is.

    The checks play at random, so they can miss a rare state. Masks, chance, recall and symmetry
    are also checked exactly, where the game has a tree of at most `max_histories`.
    """
    try:
        found: list[Fault | Note] = list(_interface(env))
        if not found:
            play = _Play(env)
            found = play.run()
            if not any(isinstance(finding, Fault) for finding in found):
                found += _promises(env, play, max_histories)
    except jax.errors.UnexpectedTracerError:
        return [
            Fault(
                "The game uses chance inside lax.cond, lax.scan or a jit of its own, where draws "
                "cannot be counted. Draw first, with when= for a draw that may not be needed."
            )
        ]
    except Exception as error:
        return [failure(env, error, "give back a Step or an Observation of arrays")]
    return sorted(found, key=lambda finding: isinstance(finding, Note))


def failure(env: object, error: Exception, advice: str) -> Fault:
    cause = (str(error).strip().splitlines() or [""])[0].rstrip(".")
    places = [
        f" at {frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_locals.get("self") is env
    ]
    if type(error) is ValueError and not places:  # psro's own, which names the remedy
        return Fault(f"The rules do not fit the interface: {cause}.")
    return Fault(
        f"The rules raise {type(error).__name__}{''.join(places[-1:])}: {cause}. JAX traces them, "
        f"so use jnp.where rather than if, and {advice}."
    )


def _interface(env: Env) -> Iterator[Fault]:
    if missing := [name for name in NEEDS if not hasattr(env, name)]:
        yield Fault(f"The game lacks {', '.join(missing)}. Add what psro.envs.Env describes.")
        return
    for name, least in (("num_players", 2), ("max_steps", 1)):
        if not (isinstance(value := getattr(env, name), int | np.integer) and value >= least):
            yield Fault(f"{name} is {value!r}. Make it a whole number, {least} or more.")
            return
    state = jax.eval_shape(lambda: as_arrays(env.init(Dice())).state)
    features = jax.eval_shape(env.observe, state, np.int32(0))[0]
    if not isinstance(features, jax.ShapeDtypeStruct):
        yield Fault(
            "observe gives features that are not one array. Join them with jnp.concatenate."
        )
        return
    spec(env)


class _Play:
    """Random episodes, and what they show. Like a rollout, it heeds only players who are acting."""

    def __init__(self, env: Env) -> None:
        self.env, self.probe = env, Probe(env)
        shape = (self.probe.lanes, env.num_players)
        self.returns, self.paid = np.zeros(shape), np.zeros(shape[0], bool)
        self.live = np.ones(shape[0], bool)
        # Of a step after some episode's end:
        self.pays_late = self.pays_within_max_steps = self.stops_paying = False
        self.forgetful: int | None = None
        self._pasts = np.zeros(shape, np.int64)  # a hash of each player's own decisions so far
        self._met: list[dict[int, int]] = [{} for _ in range(env.num_players)]

    def run(self) -> list[Fault | Note]:
        moment, steps = self.probe.init(), 0
        while True:
            if faults := list(self._faults(moment, f"after step {steps}" if steps else "at init")):
                return [*faults]  # play after a fault means nothing
            step = moment.step
            self.returns[self.live] += step.rewards[self.live]
            self.paid |= self.live & step.rewards.any(1)
            ended = self.live & step.terminated
            self.live &= ~np.logical_or(step.terminated, step.truncated)
            stop = steps == min(self.env.max_steps, MAX_STEPS) or not self.live.any()
            actions = self.probe.choose(moment)
            after = self.probe.step(moment, actions)
            late = np.nan_to_num(after.step.rewards).any(1)
            self.pays_late |= bool((ended & late).any())
            self.pays_within_max_steps |= self.pays_late and steps < self.env.max_steps
            self.stops_paying |= bool((ended & step.rewards.any(1) & ~late).any())
            if stop:
                return list(self._ending(steps))
            self._remember(moment, actions)
            moment, steps = after, steps + 1

    def _faults(self, moment: Moment, when: str) -> Iterator[Fault]:
        step, (features, legal), draws = moment
        going = self.live & ~(step.terminated | step.truncated)
        acting = step.acting & going[:, None]
        # A learner estimates its value where an episode is truncated.
        observing = acting | (self.live & step.truncated & ~step.terminated)[:, None]
        finite = np.isfinite(features).reshape(*acting.shape, -1).all(2)
        if (draws.unusable & self.live).any():
            yield Fault(
                f"chance.choice got weights that are negative, all 0 or not finite {when}. Give "
                "weights of 0 or more, and when=False for a draw that is not needed."
            )
        if (draws.unnormalised & self.live).any():
            yield Fault(
                f"chance.choice got probabilities that do not sum to 1 {when}, and would draw in "
                "proportion to them. Correct them, or divide them by their sum if that is meant."
            )
        if (going & ~acting.any(1)).any():
            yield Fault(
                f"Nobody is acting {when}, yet the episode is not over. Mark a player in acting, "
                "or set terminated."
            )
        for seat in np.flatnonzero((acting & ~legal.any(2)).any(0))[:1]:
            yield Fault(
                f"Player {seat} is acting with no legal action {when}. Give it one, such as a "
                "pass, or clear its entry in acting."
            )
        for seat in np.flatnonzero((observing & ~finite).any(0))[:1]:
            yield Fault(
                f"Player {seat}'s features are not finite {when}. Look for a division by 0."
            )
        if not np.isfinite(np.asarray(step.rewards)[self.live]).all():
            yield Fault(f"A reward is not finite {when}. Look for a division by 0.")

    def _remember(self, moment: Moment, actions: NDArray[Any]) -> None:
        for seat, met in enumerate(self._met):
            lanes = np.flatnonzero(self.live & moment.step.acting[:, seat])
            if self.forgetful is not None or not len(lanes):
                continue
            seen = observation_keys(Observation(*(part[lanes, seat] for part in moment.seen)))
            pasts = self._pasts[lanes, seat].tolist()
            if any(
                met.setdefault(hash(x), past) != past for x, past in zip(seen, pasts, strict=True)
            ):
                self.forgetful = seat
            choices = zip(seen, actions[lanes, seat].tolist(), strict=True)
            self._pasts[lanes, seat] = list(map(hash, choices))

    def _ending(self, steps: int) -> Iterator[Fault | Note]:
        env = self.env
        if self.pays_late and not self.paid.any():
            yield Fault(
                "The game pays only on a step after terminated, which is never played, so every "
                "return is 0. Pay in the Step that sets terminated."
            )
        # Steps after the end are thrown away, so a game need not guard against them.
        elif self.pays_within_max_steps and not self.stops_paying:
            yield Note(
                "The game keeps paying after terminated, and those rewards never count. If they "
                "should, pay them in the Step that sets terminated; if not, pay 0."
            )
        if steps == env.max_steps and self.live.any():
            # An episode that was paid on the way may be an endless game's, cut on purpose.
            yield (Note if self.paid[self.live].any() else Fault)(
                f"{self.live.sum():,} of {len(self.live):,} episodes outlast max_steps={steps}, "
                "and lose whatever they would be paid later. Raise max_steps, set terminated "
                "when the game is over, or set truncated if the cut is meant."
            )
        totals = self.returns[~self.live if steps < env.max_steps else slice(None)].sum(1)
        varies = len(totals) and np.ptp(totals) > 1e-4 * np.abs(self.returns).max()
        if getattr(env, "constant_sum", None) and varies:
            yield Fault(
                f"constant_sum is true, but the players' returns sum to anything from "
                f"{totals.min():.6g} to {totals.max():.6g}. Correct the rewards, or make it False."
            )


def _promises(env: Env, play: _Play, max_histories: int) -> Iterator[Fault | Note]:
    tree: Tree | None = None
    forgets = play.forgetful is not None and str(NoRecallError.of(play.forgetful))
    try:
        tree = None if forgets else compile_tree(env, max_histories)
    except NoRecallError as error:
        forgets = str(error)
    except NoTreeError:
        pass
    if forgets:
        yield Note(
            f"The game trains, but gets no exact exploitability, since {forgets}. For that, the "
            "features must tell apart all that a player has seen and done."
        )
    if getattr(env, "symmetric", False) and (reason := false_symmetry(env, tree)):
        yield Fault(
            f"symmetric is true, but {reason}. Make the rules the same for every seat and each "
            "observation relative to its player, with no seat number, or set it to False."
        )
