"""Small games whose answers can be worked out by hand."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from psro.envs import Observation, Step
from psro.oracles import Output, Policy, Task, Uniform

FIRST, SECOND, NOBODY = np.array([True, False]), np.array([False, True]), np.zeros(2, bool)


@dataclass(frozen=True)
class Fixed:
    """A network whose parameters are its logits."""

    def apply(self, params, observation):
        return Output(params)


def always(action, actions=2):
    return Policy(Fixed(), np.where(np.arange(actions) == action, 0, -1e9).astype(np.float32))


def task(env, seat=0, co_players=None, joint=None, **more):
    populations = [co_players or [Policy(Uniform())] for _ in range(env.num_players)]
    populations[seat] = [Policy(Uniform())]
    if joint is None:
        joint = np.ones((1,) * (env.num_players - 1))
    return Task(env, seat, populations, np.asarray(joint), (0,) * env.num_players, **more)


def trained(learner, problem, chunk=10**9):
    state = learner.init(problem)
    while learner.report(state).episodes < learner.budget(problem.iteration):
        state = learner.train(problem, state, chunk)
    return state


def seen(*features, legal=(True, True)):
    return Observation(jnp.array(features, jnp.float32), jnp.array(legal))


@dataclass(frozen=True)
class TwoTurns:
    """Player 0 goes left (0) or right (1) twice, and earns 1 for the same way both times."""

    forgetful: bool = False
    num_players = 2
    max_steps = 2

    def init(self, chance):
        return Step(jnp.int32(-1), FIRST, jnp.zeros(2))

    def step(self, first, actions, chance):
        reward = (first == actions[0]) * jnp.array([1.0, -1.0])
        return Step(actions[0], FIRST, reward, first >= 0)

    def observe(self, first, player):
        return seen(first >= 0, (first == 1) & (not self.forgetful))


@dataclass(frozen=True)
class Gifts:
    """Player 1 pays player 0 on its own turns: 1 and leaves, or 2 and lets player 0 move.

    Player 0 takes its action as a reward, and then player 1 pays 4.
    """

    num_players = 2
    max_steps = 3

    def init(self, chance):
        return Step(jnp.int32(0), SECOND, jnp.zeros(2))

    def step(self, turn, actions, chance):
        paid = jnp.array([1 + actions[1], actions[0], 4])[turn]
        over = (turn == 2) | ((turn == 0) & (actions[1] == 0))
        return Step(turn + 1, jnp.where(turn == 0, FIRST, SECOND), paid * jnp.array([1, -1]), over)

    def observe(self, turn, player):
        return seen(turn)


@dataclass(frozen=True)
class Marathon:
    """Both move at once. The game ends after 2 steps if player 1 plays 0, and else after 50.

    At the end player 0 gets the share of steps in which player 1 played 1.
    """

    num_players = 2
    max_steps = 50

    def init(self, chance):
        return Step(jnp.zeros(2, jnp.int32), FIRST | SECOND, jnp.zeros(2))

    def step(self, state, actions, chance):
        steps, ones = state = state + jnp.array([1, actions[1]])
        over = (steps == 50) | ((steps == 2) & (ones == 0))
        return Step(state, FIRST | SECOND, over * ones / steps * jnp.array([1, -1]), over)

    def observe(self, state, player):
        return seen(state[0] / 50)


@dataclass(frozen=True)
class Recall:
    """Player 0 sees a coin, waits, and earns 1 for naming it. Only a memory can do that."""

    wait: int = 3
    num_players = 2

    @property
    def max_steps(self):
        return self.wait + 1

    def init(self, chance):
        return Step((chance.choice(jnp.ones(2)), jnp.int32(0)), FIRST, jnp.zeros(2))

    def step(self, state, actions, chance):
        coin, turn = state
        over = turn == self.wait
        reward = (over & (actions[0] == coin)) * jnp.array([1.0, -1.0])
        return Step((coin, turn + 1), FIRST, reward, over)

    def observe(self, state, player):
        coin, turn = state
        return seen((turn == 0) * (2 * coin - 1), turn == self.wait)


@dataclass(frozen=True)
class Secret:
    """Player 0 earns its action, plus 10 times a coin that only player 1 sees."""

    num_players = 2
    max_steps = 1

    def init(self, chance):
        return Step(chance.choice(jnp.ones(2)), FIRST, jnp.zeros(2))

    def step(self, coin, actions, chance):
        return Step(coin, NOBODY, (actions[0] + 10.0 * coin) * jnp.array([1, -1]), True)

    def observe(self, coin, player):
        return seen(1, coin * player)


@dataclass(frozen=True)
class Counting:
    """A recurrent network: it plays 0 at its first `params` decisions, and from then on 1."""

    memory_size = 1

    def apply(self, params, observation, memory):
        return Output(1e3 * (jnp.arange(2) == (memory[0] >= params)), None, memory + 1)


@dataclass(frozen=True)
class Treadmill:
    """Player 0 earns 0 or 2 a step, by chance. After one step the episode ends or is cut short."""

    truncates: bool
    num_players = 2
    max_steps = 5

    def init(self, chance):
        return Step((), FIRST, jnp.zeros(2))

    def step(self, state, actions, chance):
        reward = 2.0 * chance.choice(jnp.ones(2)) * jnp.array([1, -1])
        return Step((), FIRST, reward, not self.truncates, self.truncates)

    def observe(self, state, player):
        return seen(1)


@dataclass(frozen=True)
class Noisy:
    """Matching pennies with Gaussian noise, so that it has no tree. `fault` breaks it."""

    fault: str = ""
    num_players = 2
    max_steps = 1

    def init(self, chance):
        return Step((), FIRST | SECOND, jnp.zeros(2))

    def step(self, state, actions, chance):
        noise = jax.random.normal(chance.key())
        reward = jnp.where(actions[0] == actions[1], 1.0, -1.0) + noise
        if self.fault == "reward":
            reward = jnp.where(noise > 3.3, jnp.nan, reward)
        return Step((), NOBODY, reward * jnp.array([1, -1]), True)

    def observe(self, state, player):
        feature = jnp.nan if self.fault == "observation" else 1
        return seen(feature, legal=(self.fault != "mask",) * 2)
