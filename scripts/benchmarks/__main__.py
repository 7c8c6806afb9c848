import argparse
import os
import platform
from importlib import import_module, metadata

PARTS = {
    "strength": "exploitability of learned responses",
    "learning": "whole runs against the network ceiling and OpenSpiel's DQN",
    "training": "every game, learner and network against the network ceiling",
    "survey": "every built-in config, as shipped and on a larger game",
    "responses": "learned responses and lower bounds against exact ones",
    "large": "games with no tree, against held-out opponents",
    "jpsro": "JPSRO against OpenSpiel's, and adaptive payoff tables",
    "populations": "NeuPL, the league, Co-Play, Anytime PSRO and XDO",
    "scissors": "NeuPL against PSRO on running with scissors",
    "baselines": "MMD, R-NaD and NFSP at 100M episodes",
    "compare": "every learning method at equal total steps",
    "compare_time": "every method at equal time",
    "mean_field": "mean-field methods against OpenSpiel's",
    "structure": "K-Roles and G3L over seeds, against no structure, and on blends",
    "exact": "exact responses against OpenSpiel's psro_v2",
    "games": "trees, NashConv and sampled play",
    "solvers": "meta-solvers against their peers",
    "repeated": "AWESOME, CMLeS, the round robin and Nash-VI",
    "ratings": "rate and solve on files",
    "rating_intervals": "coverage and width of the intervals of rate",
    "distil": "the cost of distilling, head-to-head play and the OpenSpiel policy",
    "reports": "pages of large runs and sweeps",
    "commands": "start-up, resume, eval and export",
    "user_code": "commands on a user's game of few or many files",
    "launch": "a second launch, from the compilation cache",
    "sweeps": "a sweep against separate runs",
    "scale": "bookkeeping and memory at 1,000 and 2,000 iterations",
    "accelerator": "training on a GPU or TPU",
    "memory": "peak memory over 500 iterations",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description="Prints Markdown tables. Run it with nothing else on the machine.",
        epilog="\n".join(f"  {name:<18}{about}" for name, about in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="all of them by default")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()}; choose from {', '.join(PARTS)}")
    libraries = ", ".join(f"{name} {metadata.version(name)}" for name in ("jax", "open-spiel"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {libraries}")
    for part in parts:
        module = import_module(f"benchmarks.{part}")
        columns = getattr(module, "COLUMNS", ("What", "Measured", "Target"))
        print(f"\n### {part}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
        for row in module.rows():
            print(f"| {' | '.join(row)} |", flush=True)


main()
