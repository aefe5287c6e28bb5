"""Runs the checks in turn, and sums them up."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from rltool.agents import IPPO, Agent
from rltool.agents.learner import shipped
from rltool.envs import EnvSettings, make_env
from rltool.envs.critic_state import POLICY
from rltool.envs.serial import SerialEnvs
from rltool.envs.teams import TeamEnv
from rltool.errors import UsageError
from rltool.seeding import global_streams_seeded
from rltool.spaces import Layout
from rltool.trainers.checkup.findings import Finding, findings_of, unbounded_actions
from rltool.trainers.checkup.play import Play
from rltool.trainers.checkup.raw import raw_findings

_USUAL_STEPS, _USUAL_SECONDS = 5000, 5.0
_LONGEST_REPLAY = 300


@dataclass
class Report:
    """What comes after `findings` is missing where an error has stopped the play."""

    spaces: list[str]
    agents: list[str]
    findings: list[Finding] = field(default_factory=list)
    play: Play | None = None
    why_no_exact_resume: str | None = None

    @property
    def mean_return(self) -> float | None:
        return fmean(self.play.scores) if self.play and self.play.scores else None


def check_env(settings: EnvSettings, steps: int | None = None, seed: int = 0) -> Report:
    """Without `steps`, it plays 5,000 of each copy, or as many as fit in five seconds."""
    with global_streams_seeded(seed), make_env(settings) as env:
        report = Report(_spaces(env), _fitting_agents(env), list(unbounded_actions(env)))
        try:
            env.reset(seed)
            play = Play(env, seed)
            if steps:
                play.run(steps)
            else:
                play.run(_USUAL_STEPS, _USUAL_SECONDS)
            report.findings += findings_of(play)
            replay = max(1, min(_LONGEST_REPLAY, play.steps // 4))
            report.findings += _unrepeatable(play, replay)
            if isinstance(env, SerialEnvs) and settings.vectorization != "async":
                report.findings += raw_findings(env, seed)
            report.why_no_exact_resume = _why_no_exact_resume(env, settings, seed, replay)
            report.play = play
        except UsageError as error:
            problem, _, remedy = str(error).partition("\n")
            problem = problem.removesuffix(" Nothing has been learned from it.")
            report.findings.append(Finding("error", problem, remedy))
    report.findings = sorted(
        dict.fromkeys(report.findings),
        key=lambda finding: ("error", "warning", "note").index(finding.severity),
    )
    return report


def _spaces(env: Any) -> list[str]:
    if isinstance(env, TeamEnv):
        return list(map(str, env.groups))
    return [f"observations {env.observations}, actions {env.actions.layout}"]


def _fitting_agents(env: Any) -> list[str]:
    if isinstance(env, TeamEnv):
        return sorted(each.command_name() for each in (IPPO, *shipped(IPPO)))
    seen = env.observation_space[POLICY] if env.critic_only else env.observation_space
    names = []
    for each in shipped(Agent):
        if all(env.attribute(name) is not None for name in each.env_attributes):
            with suppress(UsageError):
                each.plan(each.Settings(), Layout.of(seen, "observation"), env.actions, {})
                names.append(each.command_name())
    return sorted(set(names))


def _unrepeatable(play: Play, steps: int) -> Iterator[Finding]:
    """The global streams have moved on, so an env that draws from them plays another game."""
    play.env.reset(play.seed)
    again = Play(play.env, play.seed).run(steps).trace
    if differing := [step for step, checksum in enumerate(again) if checksum != play.trace[step]]:
        yield Finding(
            "warning",
            f"The same seed and actions gave another result, from step {differing[0] + 1} on.",
            "Call super().reset(seed=seed), draw from self.np_random only, and let reset clear "
            "all that an episode leaves behind.",
        )


def _why_no_exact_resume(env: Any, settings: EnvSettings, seed: int, steps: int) -> str | None:
    """Tried, since an env may keep state where no snapshot looks."""
    env.reset(seed)
    Play(env, seed).run(steps // 2 + 1)
    if (snapshot := env.snapshot()) is None:
        return str(env.why_no_snapshot)
    with global_streams_seeded(seed):  # a resumed run has them restored as well
        expected = Play(env, seed).run(steps).trace
    with make_env(settings) as fresh:
        fresh.restore(snapshot)
        with global_streams_seeded(seed):
            if Play(fresh, seed).run(steps).trace == expected:
                return None
    return "a restored copy plays on differently, so some state lies outside the env's attributes"
