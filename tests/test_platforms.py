"""`JAX_PLATFORMS` without `cpu`. A second CPU client emulates the accelerator's backend."""

import json
import os
import subprocess
import sys

import pytest
from conftest import PSRO

REGISTER_BACKEND = """
import jax.extend.backend, jaxlib.xla_client
jax.extend.backend.register_backend_factory("emulated", jaxlib.xla_client.make_cpu_client)
"""
USE_HOST_DEVICE = """
import json, numpy as np
from psro.metasolvers import MetaGame, RegretMatching
from psro.oracles import MLP, Policy
run = psro.train("kuhn", oracle="exact", iterations=0, quiet=True)
table = np.array([[2.0, -1.0], [-1.0, 1.0]])
solution = RegretMatching()(MetaGame(np.stack([table, -table])))
game = psro.envs.KuhnPoker()
params = MLP((2,)).init(jax.random.key(0), psro.envs.spec(game).blank_observation())
decisions = psro.envs.compile_tree(game).players[0]
uniform = Policy(MLP((2,)), jax.tree.map(np.zeros_like, params)).behaviour(decisions)
assert (uniform == 0.5).all()
backends = jax.extend.backend.backends()
assert jax.extend.backend.get_backend() is backends["emulated"]
print(json.dumps([list(backends), run.metrics[0]["nash_conv"], solution.marginals[0][0]]))
"""


@pytest.mark.parametrize(
    ("imports", "expected_backends"),
    [
        (f"import psro{REGISTER_BACKEND}", ["emulated", "cpu"]),
        (f"{REGISTER_BACKEND}import psro", ["emulated", "cpu"]),
        (f"{REGISTER_BACKEND}jax.devices(); import psro", ["emulated"]),
    ],
    ids=["before_jax_import", "after_jax_import", "after_jax_initialization"],
)
def test_exact_computations_run_when_jax_platforms_omits_cpu(imports, expected_backends):
    output = subprocess.check_output(
        [sys.executable, "-c", imports + USE_HOST_DEVICE],
        env=os.environ | {"JAX_PLATFORMS": "emulated"},
    )
    backends, nash_conv, probability = json.loads(output)
    assert backends == expected_backends
    assert nash_conv == pytest.approx(11 / 12, abs=1e-12)  # of uniform play in Kuhn poker
    assert probability == pytest.approx(0.4, abs=0.01)


@pytest.mark.skipif(
    any(map(os.path.exists, ["/dev/nvidiactl", "/dev/dxg"])), reason="requires a host with no GPU"
)
def test_missing_required_gpu_is_an_error_and_not_a_cpu_run():
    result = subprocess.run(
        [*PSRO, "train", "rps", "--out", "run"],
        env=os.environ | {"JAX_PLATFORMS": "cuda"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert "JAX_PLATFORMS=cuda, but JAX found no such device" in result.stderr
