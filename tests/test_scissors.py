from functools import cache
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from psro.envs import Dice, RunningWithScissors, arena, check_game, spec
from psro.envs.arena import PAPER, RANDOM, ROCK, SCISSORS, Action, parts_of, pose_of
from psro.envs.scissors import Seat, View
from psro.oracles import rollout, scripted
from psro.oracles.policies import Output

FULL, SMALL = RunningWithScissors(steps=300), RunningWithScissors(7, 9, 40)
NORTH, EAST, SOUTH, WEST = range(4)
WAIT, FORWARD, RIGHT, BACK, LEFT, TURN_LEFT, TURN_RIGHT, TAG = Action


@cache
def rules(env):
    """init, step and both players' features, over lanes."""

    def features(state):
        return jax.vmap(env.observe, (None, 0))(state, jnp.arange(2)).features

    parts = (lambda w: env.init(Dice(w)).state, lambda s, a: env.step(s, a, Dice()), features)
    return [jax.jit(jax.vmap(part)) for part in parts]


def starts(env, lanes=64):
    words = np.random.default_rng(0).integers(2**32, size=(lanes, spec(env).init_words))
    return rules(env)[0](words.astype(np.uint32))


def lane(tree, index=0):
    return jax.tree.map(lambda x: np.asarray(x)[index], tree)


def play(first, second, *moves, env=SMALL, steps_left=40):
    """The last step from two poses, with the inventories (1, 6, 1) and (6, 1, 1)."""
    seats = (Seat(pose_of(*first), 0, (1, 6, 1)), Seat(pose_of(*second), 0, (6, 1, 1)))
    state = lane(starts(SMALL))._replace(seats=seats, steps_left=steps_left)
    state = jax.tree.map(lambda x: np.full(64, x, np.int32), state)
    for actions in moves:
        step = rules(env)[1](state, np.full((64, 2), actions, np.int32))
        state = step.state
    return lane(step)


def poses(step):
    return [parts_of(seat.pose) for seat in step.state.seats]


def grid_of(env, state):
    grid = np.zeros((env.height, env.width), int)
    sites = arena.arena(env.height, env.width).sites
    grid[tuple(zip(*sites, strict=True))] = env._sites.read(state.resources)[:-1]
    return grid


class Reference:
    """The rules on a plain grid. A window is a slice of it, turned until the player faces up."""

    def __init__(self, env, state):
        self.env, self.grid, self.time = env, grid_of(env, state), 0
        self.cells = [tuple(map(int, parts_of(seat.pose)[:2])) for seat in state.seats]
        self.headings = [int(parts_of(seat.pose)[2]) for seat in state.seats]
        self.inventories, self.cooldowns = np.ones((2, 3)), [0, 0]

    def window(self, player):
        world = np.pad(self.grid, 3, constant_values=-1)
        world[tuple(np.add(self.cells[1 - player], 3))] = 4
        row, column = self.cells[player]
        return np.rot90(world[row : row + 7, column : column + 7], self.headings[player])[:5, 1:6]

    def features(self, player):
        window, held = self.window(player).ravel(), self.inventories[player]
        rest = 1 - 3 / held.sum(), self.cooldowns[player] / 10, 1 - self.time / self.env.steps
        return np.concatenate([*(window == x for x in (-1, 1, 2, 3, 4)), held / held.sum(), rest])

    def step(self, actions):
        aims = list(self.cells)
        for player, action in enumerate(actions):
            if 1 <= action <= 4:
                down, east = [(-1, 0), (0, 1), (1, 0), (0, -1)][
                    (self.headings[player] + action - 1) % 4
                ]
                row, column = aims[player][0] + down, aims[player][1] + east
                if 0 <= row < self.env.height and 0 <= column < self.env.width:
                    aims[player] = row, column
            self.headings[player] = (self.headings[player] + {5: -1, 6: 1}.get(action, 0)) % 4
        if aims[0] != aims[1] and aims != self.cells[::-1]:
            self.cells = aims
        self.time += 1
        over = self.time == self.env.steps
        for player, cell in enumerate(self.cells):
            if self.grid[cell]:
                self.inventories[player, self.grid[cell] - 1] += 1
                self.grid[cell] = 0
            if self.cooldowns[player]:
                self.cooldowns[player] -= 1
            elif actions[player] == 7:
                self.cooldowns[player] = 10
                over |= (self.window(player)[:3, 1:4] == 4).any()
        v, w = self.inventories / self.inventories.sum(1, keepdims=True)
        return over, over * (v @ [[0, -1, 1], [1, 0, -1], [-1, 1, 0]] @ w)


@pytest.mark.parametrize("env", [SMALL, FULL])
def test_play_follows_the_reference_and_ignores_the_seats(env):
    _, step, features = rules(env)
    state, rng, endings = starts(env), np.random.default_rng(1), 0
    live = {index: Reference(env, lane(state, index)) for index in range(64)}
    for _ in range(40):
        actions = rng.choice([*range(8), 1, 1], (64, 2)).astype(np.int32)
        swapped = step(state._replace(seats=state.seats[::-1]), actions[:, ::-1])
        state, _, rewards, over, _ = jax.device_get(step(state, actions))
        seen = np.asarray(features(state))
        assert (np.asarray(features(swapped.state))[:, ::-1] == seen).all()
        assert (np.asarray(swapped.rewards)[:, ::-1] == rewards).all()
        assert (np.asarray(swapped.terminated) == over).all()
        for index, reference in list(live.items()):
            ends, pay = reference.step(actions[index].tolist())
            assert over[index] == ends
            assert abs(rewards[index] - [pay, -pay]).max() < 1e-6
            assert abs(seen[index] - [reference.features(0), reference.features(1)]).max() < 1e-6
            if ends:
                endings += live.pop(index).time < env.steps
    assert endings


def test_the_default_map_is_the_released_one():
    found, columns = arena.arena(13, 21), (3, 6, 9, 13, 16, 19)  # the wall counts as 0
    top, bottom = (ROCK, ROCK, RANDOM, RANDOM, PAPER, PAPER), (SCISSORS,) * 2 + (RANDOM,) * 4
    rows = dict.fromkeys((1, 3, 5), top) | dict.fromkeys((9, 11, 13), bottom)
    assert found.sites == {(r - 1, c - 1): rows[r][i] for r in rows for i, c in enumerate(columns)}
    spawns = [*product(rows, (1, 21)), (7, 6), (7, 11), (7, 16)]
    assert sorted(found.spawns) == sorted(pose_of(r - 1, c - 1, NORTH) for r, c in spawns)


def test_every_size_has_equal_fixed_regions_and_clear_spawns():
    for height, width in product(range(5, 14), range(7, 22)):
        sites, spawns = arena._layout(height, width)
        _, rock, paper, scissors, random = np.bincount(list(sites.values()))
        assert 2 <= rock == paper == scissors <= random
        assert len({*spawns, *sites}) == len(spawns) + len(sites)


def test_spawns_headings_and_random_resources_are_uniform():
    def uniform(values, outcomes):
        counts, expected = np.unique(values, return_counts=True)[1], len(values) / outcomes
        return len(counts) == outcomes and abs(counts - expected).max() < 5 * expected**0.5

    state = jax.device_get(starts(FULL, 2**16))
    a, b = (seat.pose for seat in state.seats)
    assert (a >> 2 != b >> 2).all()
    assert uniform((a >> 2) * 1024 + (b >> 2), 15 * 14)
    assert uniform((a & 3) * 4 + (b & 3), 16)
    drawn = []
    for site, kind in enumerate(arena.arena(13, 21).sites.values()):
        lies = state.resources[site // 16] >> site % 16 * 2 & 3
        assert set(np.unique(lies)) == ({ROCK, PAPER, SCISSORS} if kind == RANDOM else {kind})
        drawn += [lies] * (kind == RANDOM)
    assert all(uniform(x * 4 + y, 9) for i, x in enumerate(drawn) for y in drawn[:i])


@pytest.mark.parametrize("actions", [(TAG, WAIT), (WAIT, TAG), (TAG, TAG)])
def test_a_hit_pays_the_same_whoever_fires(actions):
    step = play((3, 2, EAST), (3, 5, WEST), actions)
    assert step.terminated
    assert step.rewards.tolist() == [25 / 64, -25 / 64]


def test_a_tag_lands_after_the_moves_and_then_waits_ten_steps():
    apart = (3, 2, EAST), (3, 6, WEST)
    assert not play(*apart, (TAG, WAIT)).terminated
    assert play(*apart, (TAG, FORWARD)).terminated
    assert not play(*apart, *[(TAG, WAIT)] * 10, (TAG, FORWARD)).terminated
    assert play(*apart, *[(TAG, WAIT)] * 11, (TAG, FORWARD)).terminated


def test_players_neither_share_nor_swap_cells_but_may_follow():
    facing, gap = [(3, 3, EAST), (3, 4, WEST)], [(3, 3, EAST), (3, 5, WEST)]
    assert poses(play(*gap, (FORWARD, FORWARD))) == gap
    assert poses(play(*facing, (FORWARD, FORWARD))) == facing
    assert poses(play(*facing, (FORWARD, TURN_RIGHT))) == [(3, 3, EAST), (3, 4, NORTH)]
    assert poses(play(*facing, (FORWARD, BACK))) == [(3, 4, EAST), (3, 5, WEST)]


def test_a_resource_is_picked_up_once():
    step = play((0, 0, NORTH), (6, 0, EAST), (RIGHT, FORWARD), (LEFT, WAIT), (RIGHT, WAIT))
    assert [seat.inventory for seat in step.state.seats] == [(2, 6, 1), (6, 1, 2)]


@pytest.mark.parametrize(("compares", "pay"), [(True, 25 / 64), (False, 0)])
def test_a_timeout_terminates(compares, pay):
    env, facing = RunningWithScissors(7, 9, 40, compares), [(3, 3, EAST), (3, 4, WEST)]
    step = play(*facing, (WAIT, WAIT), env=env, steps_left=1)
    assert step.terminated
    assert step.rewards.tolist() == [pay, -pay]
    assert play(*facing, (TAG, WAIT), env=env, steps_left=1).rewards[0] == 25 / 64
    assert not spec(env).endless


def test_a_view_names_the_features():
    state = play((1, 0, EAST), (1, 2, WEST), (WAIT, TAG)).state
    view = jax.device_get(jax.jit(lambda s: View.of(SMALL.observe(s, 0).features))(state))
    assert np.flatnonzero(view.walls).tolist() == [0, 5, 10, 15, 20, 21, 22, 23, 24]
    assert {6, 8, 11, 13} <= set(np.flatnonzero(view.resources[0]).tolist())
    assert np.flatnonzero(view.opponent).tolist() == [7]
    assert [*view.shares, *view[-3:]] == pytest.approx([1 / 8, 6 / 8, 1 / 8, 5 / 8, 0, 39 / 40])


def test_the_game_conforms():
    (note,) = check_game(RunningWithScissors(5, 7, 200))
    assert "no exact exploitability" in note


@pytest.mark.parametrize("bad", [{"height": 4}, {"height": 14}, {"width": 6}, {"steps": 0}])
def test_sizes_out_of_range_are_refused(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be from"):
        RunningWithScissors(**bad)


def test_a_picture_shows_walls_resources_headings_and_the_beam():
    picture = SMALL.render(play((3, 0, EAST), (1, 8, SOUTH), (TAG, WAIT)).state)
    assert (picture.dtype, picture.shape) == (np.uint8, (9 * 15, 11 * 15, 3))
    tiles = picture.reshape(9, 15, 11, 15, 3).swapaxes(1, 2)
    assert (tiles[0] == arena.WALL).all()
    assert (tiles[1, 2, 7, 7] == arena.RESOURCES[ROCK]).all()
    lit = np.argwhere((tiles[1:, 1:, 0, 0] == arena.LIT).all(2))
    assert list(map(tuple, lit)) == list(product((2, 3, 4), (1, 2, 3)))
    arrow = (tiles[4, 1] == arena.PLAYERS[0]).all(2)
    assert arrow[:, :7].sum() > 2 * arrow[:, 8:].sum() > 0  # it narrows to the east


@pytest.mark.parametrize("env", [SMALL, FULL])
def test_the_collectors_beat_each_other_in_a_cycle(env):
    cycle = scripted.rock_collector, scripted.paper_collector, scripted.scissors_collector
    lanes = np.arange(3 * 128)

    def act(seat, seen, memory, now):
        logits = jnp.stack([jax.vmap(collector)(seen) for collector in cycle])
        return Output(logits[(lanes + 1 - seat) % 3, lanes], jnp.zeros(len(lanes)), memory)

    returns = jax.jit(lambda key: rollout.play(env, key, len(lanes), act))(np.uint32([1, 2]))
    assert np.asarray(returns)[:, 0].reshape(-1, 3).mean(0).min() > 0.18
