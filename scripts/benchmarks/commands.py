"""Whole commands, start-up included."""

from collections.abc import Iterator

from benchmarks.common import Row, duration, psro, train

ROUND_ROBIN = "round-robin stag_hunt cmles awesome tit_for_tat"


def rows() -> Iterator[Row]:
    yield "`psro --help`", duration(min(psro("--help").seconds for _ in range(3))), "no JAX"
    for name, words in {
        "`psro list`": ["list"],
        "Tab after `oracle.`": ["completion", "bash", "--line", "psro train leduc oracle."],
    }.items():
        yield name, duration(min(psro(*words).seconds for _ in range(3))), "no JAX"
    for words in ("rps", "rps env=random_matrix env.actions=300 iterations=300", "kuhn"):
        yield f"`psro train {words}`", duration(train(words).process.seconds), ""
    for words in (
        "check leduc_poker",
        "check leduc_poker players=3",
        *(f"{ROUND_ROBIN} rounds={rounds}" for rounds in (10_000, 100_000)),
    ):
        yield f"`psro {words}`", duration(psro(*words.split()).seconds), ""
    plain, tracked = (
        train(f"leduc_exact tensorboard={on}").process.seconds for on in ("false", "true")
    )
    yield "`leduc_exact` with TensorBoard", f"{duration(tracked)} against {duration(plain)}", ""
    for iterations in (10, 500):
        folder = train(f"leduc_psro oracle.growth=0 iterations={iterations}").folder
        commands = {
            "eval": ["eval", folder],
            "export": ["export", folder, "--format", "openspiel", "--out", folder / "policy.json"],
            "play": ["play", folder],
            "versus": ["versus", folder, "uniform"],
            "resume for one iteration": ["resume", folder, f"iterations={iterations + 1}"],
        }
        times = [f"{name} {duration(psro(*words).seconds)}" for name, words in commands.items()]
        yield f"A Leduc run of {iterations} iterations", ", ".join(times), ""
