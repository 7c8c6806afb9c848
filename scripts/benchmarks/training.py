"""Training on every game, with each learner and network, against the network ceiling."""

from collections.abc import Iterator

from benchmarks.ceiling import ceiling, parts
from benchmarks.common import Row, train

SECONDS = 14
STEADY = "oracle.episodes=262144 oracle.growth=0"
CASES = [
    f"kuhn {STEADY}",
    f"leduc_psro oracle=dqn {STEADY}",
    "leduc_psro oracle.network=gru oracle.episodes=65536 oracle.growth=0",
    f"liars_dice {STEADY}",
    "goofspiel13",
    "goofspiel13 oracle.network=gru oracle.minibatch=224 oracle.episodes=16384",
    f"kuhn env=blotto {STEADY}",
    f"kuhn env=trade_comm env.num_items=3 metasolver=cce {STEADY}",
    f"kuhn env=sheriff metasolver=cce {STEADY}",
    f"kuhn env=repeated metasolver=cce {STEADY}",
    f"kuhn env=openspiel:leduc_poker {STEADY}",
    "connect_four",
]


def rows() -> Iterator[Row]:
    for words in CASES:
        run = train(f"{words} iterations=null stop.seconds={SECONDS}")
        top, (_, first, *later) = ceiling(*parts(run.folder)), run.metrics
        steps = later[-1]["steps"]
        training = (steps - first["steps"]) / sum(line["oracle_seconds"] for line in later)
        yield (
            f"`{words.removesuffix(' ' + STEADY)}`",
            f"{training / top:.0%} ({training / 1e6:.2f}M steps/s of {top / 1e6:.2f}M); "
            f"whole process {steps / later[-1]['seconds'] / top:.0%}",
            "50%",
        )
