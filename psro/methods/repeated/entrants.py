"""From what users call a learner, to agents that are known to run."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from psro import components
from psro.config import Section
from psro.envs.base import precisely
from psro.errors import InputError, explain
from psro.methods.repeated.stage import Stage
from psro.naming.names import OBJECT
from psro.oracles.repeated import Agent, Round


class Entrant:
    """A learner given as a name, a mapping of `name` and settings, or an object."""

    def __init__(self, given: Any, slot: str = "learner") -> None:
        self.section: Section
        if callable(given):
            name = getattr(getattr(given, "func", given), "__name__", type(given).__name__)
            self.section, self.label = {"name": OBJECT + name}, name
            self._learner = components.build("learner", given, {})
            return
        section = {"name": given} if isinstance(given, str) else given
        if not (isinstance(section, Mapping) and isinstance(name := section.get("name"), str)):
            raise InputError(
                f"{slot} must be a name, or a name with settings such as {{name: cmles, memory: "
                f"1}}; got {given!r:.60}"
            )
        if name.startswith(OBJECT):
            raise InputError(
                f"this run's {slot} was a Python {name}; pass it again, as in "
                f"psro.resume(folder, method={{'{slot.removeprefix('method.')}': ...}})"
            )
        try:
            self.section, make = components.resolve("learner", dict(section))
        except InputError as error:
            raise InputError(f"{slot}: " * (slot != "learner") + str(error)) from error
        self._learner = make()
        settings = " ".join(f"{key}={self.section[key]}" for key in section if key != "name")
        self.label = self.section["name"].rpartition(":")[2] + f"({settings})" * bool(settings)

    def seated(self, stage: Stage, seat: int) -> Agent:
        try:
            with precisely():
                agent = self._learner(stage, seat)
                _check(agent, stage, seat)
        except Exception as error:
            cause = str(error).partition("\n")[0] if type(error) is ValueError else explain(error)
            raise InputError(f"learner {self.label}: {cause:.400}. See docs/repeated.md") from error
        return agent


def _check(agent: Any, stage: Stage, seat: int) -> None:
    if not isinstance(agent, Agent):
        raise ValueError(f"it gave a {type(agent).__name__}; return Agent(init, strategy, update)")

    def once(key: jax.Array) -> tuple[Any, ...]:
        state = jax.tree.map(jnp.asarray, agent.init(key))
        seen = Round(jnp.zeros((), int), jnp.zeros(len(stage.shape), int), jnp.zeros(()))
        changed = {"update": agent.update(state, seen)}
        changed |= {"review": agent.review.apply(state)} if agent.review else {}
        return state, jnp.asarray(agent.strategy(state)), changed

    before, strategy, changed = jax.eval_shape(once, jax.ShapeDtypeStruct((2,), jnp.uint32))
    if strategy.shape != (stage.shape[seat],):
        raise ValueError(
            f"its strategy has the shape {strategy.shape}; give a probability for each of seat "
            f"{seat}'s {stage.shape[seat]} actions"
        )
    for name, after in changed.items():
        if layout(before) != layout(after):
            raise ValueError(
                f"`{name}` must keep the state's shapes and types, and it turns {layout(before)} "
                f"into {layout(after)}"
            )


def layout(state: Any) -> Any:
    return jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", state)
