"""JaxMARL's games with discrete actions. Seats follow its list of agents."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from psro.envs.adapters.peers import check_name, import_peer, quietly
from psro.envs.base import Chance, Observation, Step

INSTEAD = "Games that work include MPE_simple_tag_v3, SMAX, coin_game, hanabi and overcooked_v2"
CONTINUOUS = ("JaxRobotarium", "ant_", "halfcheetah_", "hopper_", "humanoid_", "walker2d_")


class State(NamedTuple):
    inner: Any  # JaxMARL's
    seen: Observation  # for every player: some of its games cannot observe from a state alone
    steps: Array
    over: Array


def jaxmarl_game(id: str, **settings: Any) -> JaxmarlGame:
    """The JaxMARL game with this id, such as `coin_game`. Settings go to its constructor."""
    jaxmarl = import_peer("jaxmarl", "jaxmarl", "jaxmarl")
    check_name(id, jaxmarl.registered_envs, "JaxMARL")
    if id.startswith(CONTINUOUS):  # known by name, since making them needs further packages
        raise ValueError(f"{id} is a robot simulator, which psro does not run. {INSTEAD}")
    try:
        with quietly():
            rules = jaxmarl.make(id, **_with_maps(jaxmarl.environments, id, settings))
    except (TypeError, LookupError, AssertionError, NotImplementedError) as error:
        raise ValueError(f"JaxMARL cannot make {id} from these settings: {error!r:.300}") from None
    if rules.num_agents < 2:
        raise ValueError(f"{id} has one player, and a population needs two or more. {INSTEAD}")
    for space in map(rules.action_space, rules.agents):
        if not hasattr(space, "n") or space.shape != ():
            raise ValueError(
                f"{id} has {type(space).__name__} actions, and psro needs one discrete choice for "
                f"each player; its action_type setting may give that. {INSTEAD}"
            )
    return JaxmarlGame(id, repr(sorted(settings.items())), rules)


def _with_maps(environments: Any, id: str, settings: dict[str, Any]) -> dict[str, Any]:
    """A config can only name a map, where these games want the object."""
    if id == "overcooked" and isinstance(name := settings.get("layout"), str):
        return settings | {"layout": environments.overcooked_layouts[name]}
    if id.endswith("SMAX") and isinstance(name := settings.get("scenario"), str):
        return settings | {"scenario": environments.smax.map_name_to_scenario(name)}
    return settings


@dataclass(frozen=True)
class JaxmarlGame:
    """A player with one legal action is not acting, which makes Hanabi turn-based."""

    id: str
    settings: str
    rules: Any = field(compare=False, repr=False)
    perfect_recall: ClassVar[bool] = False

    @property
    def num_players(self) -> int:
        return len(self.rules.agents)

    @property
    def max_steps(self) -> int:
        rules = self.rules
        if self.id == "hanabi":  # a move spends a card or a token, and a card wins at most a token
            return int(2 * rules.deck_size + rules.max_info_tokens)
        if hasattr(rules, "num_outer_steps"):
            return int(rules.num_inner_steps * rules.num_outer_steps)
        # These two families look at the clock before they advance it.
        return int(rules.max_steps) + (self.id.startswith("MPE") or self.id.endswith("SMAX"))

    def init(self, chance: Chance) -> Step:
        with quietly():
            observations, inner = self.rules.reset(chance.key())
        state = State(inner, self._seen(observations, inner), jnp.int32(0), jnp.bool(False))
        return Step(state, _acting(state.seen.legal), jnp.zeros(self.num_players))

    def step(self, state: State, actions: Array, chance: Chance) -> Step:
        agents, legal = self.rules.agents, state.seen.legal
        actions = jnp.where(legal.sum(1) > 1, actions, legal.argmax(1)).astype(jnp.int32)
        joint = dict(zip(agents, actions, strict=True))
        # JaxMARL's `step` would start a new episode, and lose the last observation.
        with quietly():
            observations, inner, rewards, dones, _ = self.rules.step_env(
                chance.key(), state.inner, tuple(actions) if self.id == "storm_2p" else joint
            )
        paid = jnp.stack([jnp.reshape(rewards[agent], ()) for agent in agents])
        over = jnp.reshape(dones["__all__"], ())
        after = State(inner, self._seen(observations, inner), state.steps + 1, over)
        cut = (after.steps >= self.max_steps) & ~self._decided(inner)
        paid = jnp.where(state.over, 0, paid)
        return Step(after, _acting(after.seen.legal), paid, over & ~cut, cut)

    def observe(self, state: State, player: Array) -> Observation:
        return Observation(state.seen.features[player], state.seen.legal[player])

    def _decided(self, inner: Any) -> Array:
        """Whether an episode at its last step would be over without the clock."""
        if self.id.endswith("SMAX"):
            allies, enemies = jnp.split(
                getattr(inner, "state", inner).unit_alive, [self.rules.num_allies]
            )
            return ~(allies.any() & enemies.any())
        return jnp.asarray(self.id in ("hanabi", "switch_riddle"))  # its deadline is a rule

    def _seen(self, observations: Any, inner: Any) -> Observation:
        rules = self.rules
        if self.id == "storm":  # whose parts have an axis for the agents
            parts = observations["observations"], observations["inventory"].T
            observations = list(zip(*parts, strict=True))
        features = [_one_array(observations[agent]) for agent in rules.agents]
        if self.id == "hanabi" or self.id.endswith("SMAX"):
            masks = (rules.get_legal_moves if self.id == "hanabi" else rules.get_avail_actions)(
                inner
            )
            legal = [masks[agent] > 0 for agent in rules.agents]
        else:
            legal = [jnp.ones(rules.action_space(agent).n, bool) for agent in rules.agents]
        return Observation(_stack(features), _stack(legal))


def _acting(legal: Array) -> Array:
    chooses = legal.sum(1) > 1
    return chooses | ~chooses.any()


def _one_array(observation: Any) -> Array:
    parts = jax.tree.leaves(observation)
    whole = parts[0] if len(parts) == 1 else jnp.concatenate([part.ravel() for part in parts])
    return jnp.asarray(whole, jnp.float32)


def _stack(arrays: list[Array]) -> Array:
    """Where the shapes differ, flattened and padded with zeros."""
    if len({array.shape for array in arrays}) == 1:
        return jnp.stack(arrays)
    size = max(array.size for array in arrays)
    return jnp.stack([jnp.pad(array.ravel(), (0, size - array.size)) for array in arrays])
