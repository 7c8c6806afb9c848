"""`play`: a person against a run's answer in the terminal, and an episode as a GIF."""

import contextlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from psro import files
from psro.config import Sampling, validate
from psro.envs import Env, Observation
from psro.envs.narration import Narrator, by_seat
from psro.envs.narrators import narrator
from psro.errors import InputError, printable
from psro.files import PathLike
from psro.folders import runs, trust
from psro.mixture import Mixture
from psro.running import compilation
from psro.using.episodes import Episode, Referee
from psro.using.menus import Menu

EPISODES = 10
RECOUNTED = 12  # the last steps of an episode
MAX_FRAMES = 1001  # a longer episode skips steps
FRAME_MS, LAST_FRAME_MS = 120, 2000
COMMENT = b"recorded by psro"


@compilation.cached()
def play(
    source: PathLike | Mixture,
    seat: int | None = None,
    episodes: int | None = None,
    seed: int | None = None,
    *,
    gif: PathLike | None = None,
    iteration: int | None = None,
    env: Env | None = None,
    trust_code: bool = False,
) -> list[float]:
    """Take `seat` against a run, an export or a mixture, with moves from standard input.

    Gives the return of each finished episode. `gif` records one episode, in which the mixture
    takes every seat unless `seat` is given; the return is then seat 0's. `trust_code` allows the
    code that `source` names.
    """
    watching, seat = bool(gif) and seat is None, seat or 0
    seed = int(np.random.default_rng().integers(10**6)) if seed is None else seed
    asked = validate(Sampling, {"episodes": episodes, "seed": seed})
    episodes, seed = asked.episodes or (1 if gif else EPISODES), asked.seed
    with trust.give_consent(trust_code):
        mixture = runs.mixture_of(source, iteration, env)
    game = mixture.env
    if seat not in range(game.num_players):
        raise InputError(f"there is no seat {seat}; use 0 to {game.num_players - 1}")
    if gif:
        _check_recording(Path(gif), game, episodes)
    referee, words = Referee(game), narrator(game)

    def person(state: Any, seat: int, seen: Observation) -> int:
        _say(f"\n{words.describe(state, seat, seen).rstrip()}")
        legal = np.flatnonzero(seen.legal).tolist()
        return Menu({action: words.action_name(state, seat, action) for action in legal}).ask()

    people, returns = {} if watching else {seat: person}, list[float]()
    if people:
        print(f"You are seat {seat}. Type a move's name or number, or q to quit.")
    try:
        for number in range(episodes):
            rng = np.random.default_rng([seed, number])
            drawn = mixture.draw(rng)
            if people:
                print(f"\n--- Episode {number + 1} of {episodes} ---")
            policies = [own[i] for own, i in zip(mixture.populations, drawn, strict=True)]
            episode = referee.play(policies, people, rng)
            returns.append(float(episode.returns[seat]))
            if people:
                _say(f"\n{_recount(episode, words)}")
            _say(_outcome(episode, words, referee))
            if people:
                print(f"You got {_signed(returns[-1])}. Score: {_signed(sum(returns))}.")
            if gif:
                files.write(Path(gif), _animation(game, episode.states))
                _say(f"Wrote {gif}, of {len(episode.moves):,} steps.")
    except EOFError:
        print("The episode is left unfinished.")
    finally:
        count = f"{len(returns)} episode{'s' * (len(returns) != 1)}"
        score = f"\nFinal score: {_signed(sum(returns))} in {count}. "
        with contextlib.suppress(BrokenPipeError):
            print(f"{score * bool(people)}The seed was {seed}.")
    return returns


def _recount(episode: Episode, words: Narrator) -> str:
    steps = list(enumerate(zip(episode.states, episode.moves, strict=False), 1))[-RECOUNTED:]
    lines = (
        f"{number:>4}. "
        + ", ".join(f"seat {p}: {words.action_name(state, p, a)}" for p, a in moves.items())
        for number, (state, moves) in steps
        if moves
    )
    return "\n".join(["The episode is over.", *lines])


def _outcome(episode: Episode, words: Narrator, referee: Referee) -> str:
    ending = words.reveal(episode.states[-1], referee.observe(episode.states[-1], 0))
    return f"{ending.rstrip()}\nReturns: {by_seat(map(_signed, episode.returns))}.".lstrip("\n")


def _say(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))))


def _signed(value: float) -> str:
    return f"{value:+.6g}" if value else "0"


def _check_recording(out: Path, game: Env, episodes: int) -> None:
    if not hasattr(game, "render"):
        raise InputError(
            "a GIF needs a game with a render(state) method, such as running_with_scissors"
        )
    if episodes > 1:
        raise InputError("a GIF holds one episode; leave episodes out")
    files.check_replaceable(
        out, "recording", lambda old: old[:3] == b"GIF" and COMMENT in old, "--gif"
    )


def _animation(game: Any, states: Sequence[Any]) -> bytes:
    from PIL import Image

    shown = np.linspace(0, len(states) - 1, min(len(states), MAX_FRAMES)).round().astype(int)
    frames = (Image.fromarray(np.asarray(game.render(states[i]), np.uint8)) for i in shown)
    durations = [FRAME_MS] * (len(shown) - 1) + [LAST_FRAME_MS]
    file = io.BytesIO()
    next(frames).save(
        file,
        "GIF",
        save_all=True,
        append_images=frames,
        duration=durations,
        loop=0,
        comment=COMMENT,
    )
    return file.getvalue()
