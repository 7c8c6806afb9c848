"""Compiling trees, exact NashConv and sampled play."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module, util
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pyspiel

from benchmarks.common import Row, duration, python, timed, versus
from psro import envs
from psro.envs.base import sample_index
from psro.oracles import Policy, Uniform
from psro.oracles.matches import play_joint
from psro.oracles.sharding import side_by_side, threads

EPISODES, LANES = 2**19, 1024
LARGEST = "leduc_poker(players=3)"

# The game, and the target once its tree is built.
TREES = {
    "leduc_poker": (envs.LeducPoker(), ""),
    "kuhn_poker(players=5)": (envs.KuhnPoker(5), ""),
    "liars_dice": (envs.LiarsDice(), "100x"),
    LARGEST: (envs.LeducPoker(3), "100x"),
}

# The game, and its settings in each peer that has it.
PLAYED: dict[str, tuple[envs.Env, dict[str, dict[str, int]]]] = {
    "kuhn_poker": (envs.KuhnPoker(), {"nashbench": {}, "pgx": {}}),
    "kuhn_poker(players=5)": (envs.KuhnPoker(5), {}),
    "leduc_poker": (envs.LeducPoker(), {"nashbench": {}, "pgx": {}}),
    LARGEST: (envs.LeducPoker(3), {}),
    "goofspiel(num_cards=6,imp_info=True)": (
        envs.Goofspiel(6, imp_info=True),
        {"nashbench": {"num_cards": 6}},
    ),
    "goofspiel(imp_info=True,points_order=descending)": (
        envs.Goofspiel(imp_info=True, points_order="descending"),
        {},
    ),
    "liars_dice": (envs.LiarsDice(), {"nashbench": {"numdice": 1, "dice_sides": 6}}),
    "liars_dice(numdice=2,dice_sides=5)": (envs.LiarsDice(2, 5), {"nashbench": {}}),
    "blotto": (envs.Blotto(), {"nashbench": {"fields": 3}}),
    "trade_comm": (envs.TradeComm(), {}),
    "sheriff": (envs.Sheriff(), {}),
    "repeated": (envs.RepeatedGame(), {}),
    "matrix_rps": (envs.rock_paper_scissors(), {}),
}


def rows() -> Iterator[Row]:
    yield from tree_rows()
    yield from play_rows()


def tree_rows() -> Iterator[Row]:
    for name, (env, target) in TREES.items():
        built, tree = timed(partial(envs.compile_tree, env))
        plans = [player.plan(player.uniform()) for player in tree.players]
        ours, value = timed(partial(tree.nash_conv, plans), 3)
        game = pyspiel.load_game(name)
        theirs, expected = timed(partial(pyspiel.nash_conv, game, pyspiel.UniformPolicy(), True))
        np.testing.assert_allclose(value, expected)
        measured = f"{versus(ours, theirs)}, after {duration(built)} to build the tree"
        yield f"NashConv, `{name}`, against OpenSpiel's C++", measured, target
        if name == LARGEST:
            whole = python(
                "-c",
                f"from psro.envs import *; tree = compile_tree({env}); "
                "tree.nash_conv([player.plan(player.uniform()) for player in tree.players])",
            )
            measured = f"{versus(whole.seconds, theirs)}; {whole.megabytes:,.0f} MB"
            yield "The same as a whole process, building the tree", measured, "2x; 4 GB"


def play_rows() -> Iterator[Row]:
    for name, (env, peers) in PLAYED.items():
        populations = [[Policy(Uniform())]] * env.num_players
        joint, rng = np.ones((1,) * env.num_players), np.random.default_rng(0)
        ours = timed(partial(play_joint, env, populations, joint, EPISODES, rng), 4)[0]
        yield f"Random play, `{name}`", f"{EPISODES / ours / 1e6:.1f}M episodes/s", ""
        for peer, settings in peers.items():
            adapt, target = PEERS[peer]
            measured = f"{peer} is not installed"
            if util.find_spec(peer):
                rules = adapt(import_module(peer), name.partition("(")[0], settings)
                measured = versus(ours, timed(random_play(*rules), 4)[0])
            yield f"The same, against {peer}", measured, target


# Each gives `start(key)`, `step(state, action)`, and `see(state)`: features, legal, over, rewards.
Rules = tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]


def pgx_rules(pgx: Any, name: str, settings: dict[str, int]) -> Rules:
    game = pgx.make(name.replace("leduc_poker", "leduc_holdem"))
    return (
        game.init,
        game.step,
        lambda s: (s.observation, s.legal_action_mask, s.terminated, s.rewards),
    )


def nashbench_rules(nashbench: Any, name: str, settings: dict[str, int]) -> Rules:
    game = nashbench.make(name, **settings)
    return (
        game.reset,
        lambda pair, action: game.step(pair[0], action),
        lambda pair: (pair[1].observation, pair[1].legal_action_mask, pair[1].done, pair[1].reward),
    )


PEERS = {"nashbench": (nashbench_rules, "1x"), "pgx": (pgx_rules, "2x")}


def random_play(
    start: Callable[..., Any], step: Callable[..., Any], see: Callable[..., Any]
) -> Callable[[], Any]:
    """A peer's game, played as ours is: an episode in each lane, with our sampler and threads."""

    def turn(loop: tuple[Any, jax.Array, jax.Array]) -> tuple[Any, jax.Array, jax.Array]:
        state, key, returns = loop
        key, draw = jax.random.split(key)
        features, legal, *_ = see(state)
        # A policy would read the features, so the compiler must not drop them.
        legal = jax.lax.cond(
            returns.max() < jnp.inf, lambda _: legal, lambda x: legal & x.any(), features
        )
        actions = jax.vmap(sample_index)(legal, jax.random.bits(draw, (LANES,), jnp.uint32))
        state = jax.vmap(step)(state, actions)
        return state, key, returns + see(state)[3]

    def batch(key: jax.Array) -> jax.Array:
        keys = jax.random.split(key, 1 + LANES)
        loop = jax.vmap(start)(keys[1:]), keys[0], jnp.zeros((LANES, 2))
        return jax.lax.while_loop(lambda loop: ~see(loop[0])[2].all(), turn, loop)[2].mean(0)

    play = jax.jit(partial(jax.lax.map, batch))
    keys = [*jax.random.split(jax.random.key(0), (threads(), EPISODES // LANES // threads()))]
    return lambda: side_by_side(lambda own: play(own).block_until_ready(), keys)
