"""A user's subclass of a built-in learner is either run or refused, and never evaluates itself."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import QUICK
from pydantic.dataclasses import dataclass
from typer.testing import CliRunner

import psro
from psro.cli import app
from psro.components import take_objects
from psro.config import read
from psro.envs.kuhn import KuhnPoker
from psro.errors import InputError
from psro.folders.runs import Stored
from psro.mixture import Mixture
from psro.oracles import GRU, MLP, Conditioned, Greedy, Policy, Uniform
from psro.oracles.dqn import DQN
from psro.oracles.ppo import PPO
from psro.running import hardware
from psro.running.training import prepare
from psro.using.responders import build_responder, describe_responder

SOURCE = """
from psro.oracles.dqn import DQN
from psro.oracles.ppo import PPO

class CustomPPO(PPO):
    def policy_loss(self, *arguments):
        return 0 * super().policy_loss(*arguments)

class CustomDQN(DQN):
    def errors(self, *arguments):
        return 0 * super().errors(*arguments)
"""


@dataclass(frozen=True)
class ScaledPPO(PPO):
    loss_scale: float = 2.0

    def policy_loss(self, *arguments):
        return self.loss_scale * super().policy_loss(*arguments)


@dataclass(frozen=True)
class SmallBatchPPO(PPO):
    lanes: int = 256
    clip: float = 0.3


class RecurrentPPO(PPO):
    @property
    def trained(self):
        return GRU((8,), 8)


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "learners.py").write_text(SOURCE)
    return path


def build_method(method, oracle):
    return prepare(read("kuhn"), {"method": method, "oracle": oracle}).assembly.method()


def build_stored(oracle, network):
    """A stored result whose newest member has `network`; an export if `oracle` is None."""
    config = {}
    if oracle:
        assembly = prepare(read("kuhn"), {"oracle": oracle}).assembly
        assembly.method()
        config = assembly.config.recorded()
    members = [Policy(Uniform()), Policy(network, {})]
    mixture = Mixture(KuhnPoker(), [members] * 2, [np.array([0.0, 1.0])] * 2)
    return Stored(mixture, {"iteration": 1}, config, None, {})


@pytest.mark.parametrize("method", ["anchored", "mmd", "rnad", "brpi"])
def test_method_refuses_ppo_subclass_that_it_would_drop(method, source):
    for oracle in (f"{source}:CustomPPO", ScaledPPO, ScaledPPO()):
        with pytest.raises(InputError, match=r"ignore \w+PPO\.policy_loss\. Use oracle=ppo"):
            build_method(method, oracle)


@pytest.mark.parametrize("method", ["anchored", "nfsp"])
def test_method_refuses_dqn_subclass_that_it_would_drop(method, source):
    with pytest.raises(InputError, match=r"ignore CustomDQN\.errors\. Use oracle=dqn"):
        build_method(method, f"{source}:CustomDQN")


def test_subclass_that_only_changes_defaults_is_applied():
    rule = build_method("mmd", SmallBatchPPO).rule
    assert (rule.lanes, rule.clip) == (256, 0.3)


@pytest.mark.parametrize("method", ["anytime", "neupl_jpsro"])
def test_distilling_method_runs_subclass_unless_it_overrides_architecture(method):
    assert type(build_method(method, ScaledPPO()).setup.oracle) is ScaledPPO
    with pytest.raises(InputError, match=r"ignore RecurrentPPO\.trained"):
        build_method(method, RecurrentPPO())


def test_anchored_refuses_oracle_that_gives_it_no_anchor():
    with pytest.raises(InputError, match="or method=psro"):
        build_method("anchored", lambda task: Policy(Uniform()))


def test_subclass_gets_accelerator_batch_size(source, monkeypatch):
    monkeypatch.setattr(hardware, "choose", lambda _: [SimpleNamespace(platform="gpu")])

    def get_batch_size(oracle):
        oracle = prepare({"env": "kuhn_poker", "oracle": oracle}).assembly.method().setup.oracle
        return oracle.lanes, oracle.minibatch

    @dataclass(frozen=True)
    class LongPPO(ScaledPPO):
        episodes: int = 65536

    for name in ("ppo", f"{source}:CustomPPO", f"{source}:CustomDQN"):
        assert get_batch_size({"name": name, "episodes": 65536}) == (8192, 8 * 224)
    assert get_batch_size(LongPPO) == (8192, 8 * 224)
    assert get_batch_size(LongPPO()) == get_batch_size(PPO(episodes=65536)) == (1024, 224)
    assert get_batch_size({"name": f"{__file__}:SmallBatchPPO", "episodes": 65536}) == (256, 224)


@pytest.mark.parametrize(("base", "name"), [("ppo", "CustomPPO"), ("dqn", "CustomDQN")])
def test_named_subclass_is_evaluated_like_its_base_class(base, name, source):
    settings = {"network": {"name": "gru", "memory_size": 8}, "lr": 0.001, "newest": 0.5}
    expected, actual = (
        build_responder(build_stored({"name": oracle, **settings}, GRU(memory_size=8)), {})
        for oracle in (base, f"{source}:{name}")
    )
    assert actual == expected
    assert type(actual) is {"ppo": PPO, "dqn": DQN}[base]
    assert (actual.trained, actual.lr, actual.newest) == (GRU(memory_size=8), 0.001, 0)


@pytest.mark.parametrize("settings", [{"network": GRU((8,), 8)}, {"hidden": (8,)}])
def test_subclass_instance_is_evaluated_like_ppo(settings):
    expected, actual = (
        describe_responder(build_responder(build_stored(oracle, oracle.trained), {}))
        for oracle in (PPO(lr=0.001, **settings), ScaledPPO(lr=0.001, **settings))
    )
    assert actual == expected


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        (Conditioned(GRU((128,), 96), 2), GRU((128,), 96)),
        (Greedy(GRU((4,), 4)), GRU()),
        (MLP((256, 256)), MLP((256, 256))),
        (MLP((256, 2)), MLP()),
        (Uniform(), MLP()),
    ],
)
def test_export_is_evaluated_by_its_architecture_at_default_size_or_more(network, expected):
    stored = build_stored(None, network)
    assert build_responder(stored, {}).trained == expected
    assert build_responder(stored, {"oracle.hidden": [5]}).trained == MLP((5,))


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_naming_a_responder_keeps_the_recurrent_architecture(name):
    stored = build_stored({"name": "ppo", "network": "gru"}, GRU())
    assert build_responder(stored, {"oracle": name}).trained == GRU()


def test_eval_names_responder_and_ignores_broken_subclass(source, tmp_path):
    oracle = {**QUICK, "name": f"{source}:CustomPPO", "episodes": 1024}
    run = psro.train("kuhn", oracle=oracle, iterations=1, quiet=True, out=tmp_path / "run")
    command = ["eval", str(run.path), "oracle.episodes=32768"]
    metrics = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert metrics["responder"] == "ppo"
    assert metrics["responder_network"]["hidden"] == list(QUICK["hidden"])
    assert metrics["exploitability_lower_bound"] > 0.8 * metrics["exploitability"]
    assert ["responder", "ppo"] in map(
        str.split, CliRunner().invoke(app, command).stdout.split("\n")
    )


def test_oracle_object_passed_to_evaluate_is_the_responder():
    overrides, objects = take_objects({"oracle": ScaledPPO(episodes=1024)})
    responder = build_responder(build_stored("ppo", MLP()), overrides, objects["oracle"])
    assert describe_responder(responder)["responder"] == "ScaledPPO"
    assert responder.episodes == 1024
