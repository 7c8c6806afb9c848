"""PSRO with exact responses on Leduc poker, beside OpenSpiel's `psro_v2`."""

from collections.abc import Iterator

from benchmarks import openspiel
from benchmarks.common import Row, duration, train, versus


def rows() -> Iterator[Row]:
    (allowed, at_15), (theirs, at_30) = openspiel.exact_psro((15, 30))
    first, *_, last = train("leduc_exact iterations=30").metrics
    yield (
        "`leduc_exact`, 30 iterations, loop time",
        f"{versus(last['seconds'] - first['seconds'], theirs)}; "
        f"NashConv {last['nash_conv']:.2f} against {at_30:.2f}",
        "200x",
    )
    process, metrics, _ = train("leduc_exact stop.exploitability=5e-4")
    yield (
        "`leduc_exact` to NashConv 1e-3, whole process",
        f"{duration(process.seconds)}, NashConv {metrics[-1]['nash_conv']:.1e}; `psro_v2` takes "
        f"{duration(allowed)} for 15 iterations, NashConv {at_15:.2f}",
        "within that time",
    )
    process, metrics, _ = train("leduc_exact")
    yield (
        "`leduc_exact`, whole process",
        f"{duration(process.seconds)}, NashConv {metrics[-1]['nash_conv']:.0e}, "
        f"value {metrics[-1]['values'][0]:.9f}",
        "value -0.085606",
    )
