"""Passes a run's metrics on as they come: to TensorBoard, and to a user's callback."""

import copy
import inspect
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from psro import components
from psro.config import Config
from psro.envs.adapters.peers import import_peer
from psro.errors import InputError, as_input_errors, explain, printable

log = logging.getLogger("psro")

Metrics = Mapping[str, Any]


class Tracked(NamedTuple):
    """The run that a callback class is made for."""

    path: Path
    config: dict[str, Any]  # as in config.yaml


class Trackers:
    """Checks a config's trackers, and settles its `callback`, before anything is written.

    From then on a tracker that fails costs a warning, and never the run.
    """

    def __init__(self, config: Config, callback: Any = None) -> None:
        self._config, self._callback, self._make = config, callback, callback
        self._receivers: dict[str, Callable[[Metrics], object]] = {}
        self._sent, self._warned = 0, set[tuple[str, type]]()
        if config.tensorboard:
            with as_input_errors("cannot use tensorboard=true: "):
                import_peer("tensorboard.summary", "tensorboard", "tensorboard")
        if config.callback:
            config.callback, self._make = components.resolve("callback", config.callback)
            callback = components.named("callback", config.callback)
            self._callback = callback if inspect.isclass(callback) else self._make()
        calls = "__call__" in dir(callback) if inspect.isclass(callback) else callable(callback)
        if callback is not None and not calls:
            raise InputError(
                "callback must be a function of the metrics, or a class with __call__. "
                "See docs/tracking.md"
            )

    @contextmanager
    def following(
        self, path: Path, metrics: Sequence[Metrics], headlines: Sequence[str]
    ) -> Iterator[Callable[[], None]]:
        """Gives a function that sends what `metrics` has gained since it was last called."""
        self._sent = len(metrics)
        with ExitStack() as ending:

            def make(name: str, maker: Callable[..., Any], *arguments: Any) -> None:
                with self._guarded(name):
                    made = self._receivers[name] = maker(*arguments)
                    if hasattr(made, "close"):
                        ending.callback(self._guarded(name)(made.close))

            if self._config.tensorboard:
                from psro.running.events import Events

                make("TensorBoard", Events, path, metrics, headlines)
            if inspect.isclass(self._callback):
                make("The callback", self._make, Tracked(path, self._config.recorded()))
            elif self._callback is not None:
                self._receivers["The callback"] = self._callback
            ending.callback(self._send, metrics)
            yield lambda: self._send(metrics)

    def _send(self, metrics: Sequence[Metrics]) -> None:
        for line in metrics[self._sent :]:
            self._sent += 1
            for name, receive in self._receivers.items():
                with self._guarded(name):
                    receive(copy.deepcopy(line))

    @contextmanager
    def _guarded(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (name, type(error)) not in self._warned:
                self._warned.add((name, type(error)))
                log.warning("%s failed, and the run goes on: %s", name, printable(explain(error)))
