"""The benchmark: every speed, memory and strength target, each beside its peer in one run."""
