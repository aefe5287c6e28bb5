"""What random play shows about an env, each with its remedy."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rltool.envs.adapters.serial import SerialEnvs
from rltool.envs.trials.metric_trial import wanted_by
from rltool.errors import UsageError
from rltool.metrics import is_rate, printable
from rltool.storage.flat import spell
from rltool.trainers.checkup.play import Extremes, Play

# A network's first layer and its value head start out suited to numbers near 1.
_USUAL_OBSERVATIONS = 0.01, 50.0
_USUAL_REWARDS = 0.001, 100.0
_SHORTEST_TIME_LIMIT = 5
_NEARBY_LENGTHS = 4  # those below the longest, which a pile must stand out from


@dataclass(frozen=True)
class Finding:
    severity: Literal["error", "warning", "note"]  # training stops, learns worse, or copes
    problem: str
    remedy: str
    settings: dict[str, Any] = field(default_factory=dict, hash=False)  # of `env`, to train with


def findings_of(play: Play) -> Iterator[Finding]:
    for extremes in play.extremes:
        if extremes.leaf.kind != "Discrete" and np.isfinite(extremes.low).all():
            yield from _outside_bounds(extremes)
            yield from _observation_scale(extremes)
    yield from _endless_episodes(play)
    yield from _time_limit_as_termination(play)
    yield from _reward_scale(play)
    yield from _metrics(play)


def unbounded_actions(env: Any) -> Iterator[Finding]:
    remedy = "Give the Box the range that makes sense"
    remedy += "." if env.is_team else ", or set env.action_bounds=[low,high]."
    for label in dict.fromkeys(name for each in env.groups for name in each.actions.unbounded):
        yield Finding(
            "warning",
            f"The space of the {label} has no finite bounds, which SAC, TD3 and DDPG need.",
            remedy,
        )


def _outside_bounds(seen: Extremes) -> Iterator[Finding]:
    leaf = seen.leaf
    with np.errstate(over="ignore"):  # rounded as the observations were
        low, high = leaf.low.astype(leaf.stored_dtype), leaf.high.astype(leaf.stored_dtype)
    for values, outside in ((seen.high, seen.high > high), (seen.low, seen.low < low)):
        if outside.any():
            place = tuple(np.argwhere(np.atleast_1d(outside))[0].tolist())[: len(leaf.shape)]
            yield Finding(
                "warning",
                f"{leaf.label('obs')}{list(place) or ''} reached {values[place]:.6g}, outside its "
                f"space's bounds of {low[place]:.6g} to {high[place]:.6g}.",
                "Widen the observation space, or clip the observation in the env.",
            )
            return


def _observation_scale(seen: Extremes) -> Iterator[Finding]:
    if seen.leaf.kind != "Box" or seen.leaf.is_image:
        return
    largest = float(np.maximum(np.abs(seen.low), np.abs(seen.high)).max())
    if size := _unusual(largest, _USUAL_OBSERVATIONS):
        problem = f"{seen.leaf.label('obs')} {size}, and networks learn best from numbers near 1."
        yield Finding("note", problem, "Every agent scales observations by default. Leave that on.")


def _reward_scale(play: Play) -> Iterator[Finding]:
    if getattr(play.env, "clips_rewards", False):
        return
    if size := _unusual(play.largest_reward, _USUAL_REWARDS):
        problem = f"The reward {size}, and values are learned best from rewards near 1."
        remedy = (
            "On-policy agents such as PPO scale rewards by default. With DQN, DDPG, TD3 or SAC, "
            "add preprocessor.rewards=standard."
        )
        yield Finding("note", problem, remedy)
    elif not play.largest_reward:
        yield Finding(
            "note",
            f"Every reward was 0 in {play.timesteps:,} random steps, so learning may not start.",
            "Reward progress too, or start some episodes near the goal.",
        )


def _unusual(largest: float, usual: tuple[float, float]) -> str | None:
    if largest > usual[1]:
        return f"reaches a size of {largest:.4g}"
    return f"stays within a size of {largest:.2g}" if 0 < largest < usual[0] else None


def _metrics(play: Play) -> Iterator[Finding]:
    seen, reduced = play.sightings, play.env.reduced_metrics
    if not seen.episodes:
        return
    try:
        seen.refuse_missing(wanted_by(None, reduced), "random play")
    except UsageError as error:
        yield Finding("error", error.problem, error.remedy)
    for name in seen.only_on_the_way:
        if is_rate(name):
            asked = reduced | {name: "max"}
            yield Finding(
                "warning",
                f"{printable(name)} is missing from every episode's last step, which counts as a "
                "failure, though earlier steps have it.",
                f"Set 'env.metrics={spell(asked)}' to count a success at any step.",
                {"metrics": asked},
            )


def _endless_episodes(play: Play) -> Iterator[Finding]:
    if play.ends or play.env.time_limit is not None:
        return
    problem = f"No episode ended in {play.steps:,} steps, and the env declares no time limit."
    if isinstance(play.env, SerialEnvs):
        remedy = "Set env.max_episode_steps, or return truncated=True after a while."
        yield Finding("warning", problem, remedy, {"max_episode_steps": 1000})
    else:  # a vector env or a team takes no time limit from outside
        yield Finding("warning", problem, "Let the env truncate its episodes after a while.")


def _time_limit_as_termination(play: Play) -> Iterator[Finding]:
    """A limit shows as a pile of episodes at the longest length, where a real end tails off."""
    lengths = Counter(length for length, _ in play.ends)
    longest = max(lengths, default=0)
    terminated = play.ends.count((longest, True))
    just_below = sum(lengths[longest - less] for less in range(1, _NEARBY_LENGTHS + 1))
    is_pile = terminated >= 2 if len(lengths) == 1 else terminated >= 4 + 2 * just_below
    if is_pile and longest >= _SHORTEST_TIME_LIMIT and terminated == lengths[longest]:
        yield Finding(
            "warning",
            f"{terminated:,} of {len(play.ends):,} episodes ended with terminated=True after "
            f"exactly {longest:,} steps, and none ran longer: that looks like a time limit.",
            "Return truncated=True and terminated=False there, or agents learn that no reward "
            "could follow. If the task does end then, show the time left in the observation.",
        )
