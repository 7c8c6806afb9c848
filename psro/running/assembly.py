"""Builds the parts that a config names, and refuses those that do not fit together."""

import dataclasses
import logging
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from psro import components, payoffs
from psro.config import SLOTS, Config
from psro.envs import Env, NoTreeError, conformance, spec
from psro.envs.symmetry import false_symmetry
from psro.errors import InputError, as_input_errors, explain
from psro.folders import runs
from psro.methods import GameSetup, Method, Setup
from psro.oracles import Learner, Plans
from psro.running import limits, opponents, sharing

log = logging.getLogger("psro")

STEP_SECONDS = 0.5  # between two looks at the clock, the signals and the progress bar

OTHER_GAMES = "; a mean-field game, a simulator or a Markov game takes a method of its own"
NEEDS = {
    "env": conformance.NEEDS,
    "metasolver": ("__call__",),
    "payoffs": ("fill", "score", "refine"),
    "method": ("init", "step", "episodes_after", "save", "restore"),
}


def assemble(config: Config, objects: Mapping[str, Any]) -> Assembly | Standalone:
    method = objects.get("method") or components.named("method", config.method)
    return (Standalone if getattr(method, "standalone", False) else Assembly)(config, objects)


class Standalone:
    """A method that takes a game and no other part."""

    plans = None

    def __init__(self, config: Config, objects: Mapping[str, Any]) -> None:
        self.config, name = config.model_copy(), config.method["name"]
        for key in ("metasolver", "eval_metasolver", "oracle", "payoffs", "start", "held_out"):
            if getattr(config, key) != Config.model_fields[key].default:
                raise InputError(f"method {name} has no {key}; leave that key out")
        self.config.metasolver = self.config.oracle = self.config.payoffs = {}
        self.config.env, game = components.resolve("env", config.env, objects.get("env"))
        self.config.method, make = components.resolve(
            "method", config.method, objects.get("method")
        )
        self.env = sharing.game(game())
        self._method: Method = make(GameSetup(self.env, config.seed, _step_seconds(config)))
        measured = getattr(self._method, "headlines", ())
        if config.stop.exploitability is not None and "exploitability" not in measured:
            raise InputError(f"method {name} reports no exploitability; stop by iterations instead")

    def method(self) -> Method:
        if limits.get_sole_limits(self.config):
            limits.require_reachable(self.config, self._method, self.initial_state(self._method))
        return self._method

    def initial_state(self, method: Method) -> Any:
        with as_input_errors(f"method {self.config.method['name']}: "):
            return method.init()


class Assembly:
    """Checks everything that needs no compilation on construction; `method` does the rest."""

    def __init__(self, config: Config, objects: Mapping[str, Any]) -> None:
        self.config = config.model_copy()
        self._makers = {}
        for slot in SLOTS:
            if section := getattr(config, slot):
                section, self._makers[slot] = components.resolve(slot, section, objects.get(slot))
                setattr(self.config, slot, section)
        self._parts: dict[str, Any] = {"eval_metasolver": None}
        self._parts |= {slot: self._make(slot) for slot in self._makers if slot != "method"}
        self.env = self._parts["env"] = sharing.game(
            runs.as_played(_runnable(self._parts["env"]), self.config.method)
        )
        self._check_fit()
        held_out = opponents.load_all(config.held_out, self.env, self.config.model_dump())
        self._parts["held_out"], self.config.held_out = held_out, list(held_out)

    def method(self) -> Method:
        """Compile the tree and build the method. `config` gains what the game settles."""
        plans = self.plans
        shared = self.config.method.get("shared")
        if shared and (reason := false_symmetry(self.env, plans.tree if plans else None)):
            raise InputError(f"{reason}. Use method.shared=false")
        if self.config.payoffs["name"] == "auto":
            sampled = {**self.config.payoffs, "name": "sampled"}
            self.config.payoffs = {"name": "exact"} if plans else sampled
            if plans:
                self._parts["payoffs"] = payoffs.Exact()
        if hasattr(oracle := self._parts["oracle"], "settled"):
            settings = oracle.settled(self.env, remembers=bool(plans))
            self._parts["oracle"] = dataclasses.replace(oracle, **settings)
            if self.config.oracle["name"] in components.BUILT_IN["oracle"]:
                self.config.oracle |= settings
        setup = Setup(
            **self._parts,
            plans=plans,
            start=partial(opponents.members, self.config.start, self.env, self.config.model_dump()),
            seed=self.config.seed,
            step_seconds=_step_seconds(self.config),
        )
        method: Method = self._make("method", setup)
        if self.config.start and not getattr(method, "takes_start", False):
            raise InputError(
                f"method {self.config.method['name']} has no population to start; use start=[], or "
                "method=psro"
            )
        return method

    def initial_state(self, method: Method) -> Any:
        """Only now are the `start` policies read, so that a resume does not need their runs."""
        self.config.start = list(map(opponents.settle, self.config.start))
        with as_input_errors(f"method {self.config.method['name']}: "):
            state = method.init()
        limits.require_reachable(self.config, method, state)
        return state

    def _make(self, slot: str, *arguments: Any) -> Any:
        part = self._makers[slot](*arguments)
        needs = NEEDS.get(
            components.role_of(slot), () if isinstance(part, Learner) else ("__call__",)
        )
        if missing := [name for name in needs if not hasattr(part, name)]:
            raise InputError(
                f"{getattr(self.config, slot)['name']} cannot be the {slot}: it lacks "
                f"{', '.join(missing)}. See docs/extending.md{OTHER_GAMES * (slot == 'env')}"
            )
        return part

    def _check_fit(self) -> None:
        if self.config.method.get("shared") and not getattr(self.env, "symmetric", False):
            raise InputError(
                "one shared population needs a game that is `symmetric`, and "
                f"{self.config.env['name']} is not. Use method.shared=false"
            )
        for slot in ("metasolver", "eval_metasolver"):
            shared = getattr(self._parts[slot], "shared", False)
            if shared and self.env.num_players == 2 and not getattr(self.env, "symmetric", True):
                raise InputError(f"the game is not symmetric; use {slot}.shared=false")
            if check := getattr(self._parts.get(slot), "check", None):
                with as_input_errors(f"{slot} does not fit the game: "):
                    check(self.env.num_players, getattr(self.env, "constant_sum", None))
        check_oracle(self._parts["oracle"], self.env)
        keys = limits.get_sole_limits(self.config)
        # Payoff games do not help: they end when the oracle finds no new policy.
        if keys and not isinstance(self._parts["oracle"], Learner):
            raise InputError(
                f"the {self.config.oracle['name']} oracle has no budget of episodes, so {keys[0]} "
                "would never end the run; set iterations or stop.exploitability"
            )

    @cached_property
    def plans(self) -> Plans | None:
        try:
            return Plans(sharing.tree(self.env))
        except NoTreeError as error:
            reason = error
        except ValueError as error:
            raise InputError(f"the game's rules are at fault: {explain(error)}") from error
        remedies = {
            "oracle=ppo": getattr(self._parts["oracle"], "needs_tree", False),
            "payoffs=sampled": getattr(self._parts["payoffs"], "needs_tree", False),
            "stop.exploitability=null": self.config.stop.exploitability is not None,
        }
        if needed := [remedy for remedy, applies in remedies.items() if applies]:
            raise InputError(
                f"this config needs the game's tree, but {reason}. Use {' '.join(needed)}"
            )
        log.warning("The game has no tree, so there is no exact exploitability: %s.", reason)
        return None


def _step_seconds(config: Config) -> float:
    return min(STEP_SECONDS, config.checkpoint.seconds / 4)


def check_oracle(oracle: Any, env: Env) -> None:
    try:
        getattr(oracle, "check", lambda _: None)(env)
    except Exception as error:
        cause = str(error).partition("\n")[0] if type(error) is ValueError else explain(error)
        raise InputError(
            f"the oracle does not fit the game: {cause:.300}. See docs/oracles.md"
        ) from error


def _runnable(env: Env) -> Env:
    if env.num_players < 2 or env.max_steps < 1:
        raise InputError("a game needs num_players of 2 or more and max_steps of 1 or more")
    try:
        spec(env)
    except Exception as error:
        raise InputError(
            f"cannot run the game's rules: {explain(error)}. 'psro check' says more"
        ) from error
    return env
