"""Runs the checks in turn, and sums them up."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from rltool.agents import IPPO, Agent
from rltool.agents.base.learner import shipped
from rltool.envs import EnvSettings, make_env
from rltool.envs.adapters.critic_state import POLICY
from rltool.envs.adapters.serial import SerialEnvs
from rltool.envs.trials.random_play import RandomPlayer
from rltool.envs.trials.resume_trial import why_no_exact_resume
from rltool.errors import UsageError
from rltool.metrics import RETURN, mean_metrics
from rltool.seeding import global_streams_seeded
from rltool.spaces import Layout
from rltool.spaces.treatment import check_input_count, describe_parts
from rltool.trainers.checkup.findings import Finding, findings_of, unbounded_actions
from rltool.trainers.checkup.goals import goal_advice
from rltool.trainers.checkup.play import Play
from rltool.trainers.checkup.raw import raw_findings
from rltool.trainers.checkup.second_copy import second_copy_findings
from rltool.trainers.setup.env_config import is_made_once

_USUAL_STEPS, _USUAL_SECONDS = 5000, 5.0
_LONGEST_REPLAY = 300
_LEAST_PATIENCE_S = 60.0


@dataclass
class Report:
    """What comes after `findings` is missing where an error has stopped the play."""

    spaces: list[str]
    treatments: list[str]  # how each part of the observation reaches a network
    agents: list[str]
    findings: list[Finding] = field(default_factory=list)
    play: Play | None = None
    exact_resume: str = ""
    hindsight_words: list[str] = field(default_factory=list)  # if the env suits it
    takes_turns: bool = False  # Any agent can then play it against itself.

    @property
    def metrics(self) -> dict[str, float]:
        return mean_metrics(self.play.episodes) if self.play else {}

    @property
    def mean_return(self) -> float | None:
        return self.metrics.get(RETURN)

    @property
    def advised_settings(self) -> dict[str, Any]:
        """Those of `env` that the findings' remedies come to."""
        return {key: value for each in self.findings for key, value in each.settings.items()}


def check_env(settings: EnvSettings, steps: int | None = None, seed: int = 0) -> Report:
    """Without `steps`, it plays 5,000 of each copy, or as many as fit in five seconds."""
    began, settings = time.monotonic(), settings.against_chance()
    with global_streams_seeded(seed), make_env(settings) as env:
        report = Report(list(map(str, env.groups)), _treatments(env), _fitting_agents(env))
        report.findings += unbounded_actions(env)
        if env.takes_turns:
            report.takes_turns = True
            remedy = (
                "env.opponent=random checks it as one player meets it. Leave that out of training, "
                "where the agent is to play against itself."
            )
            report.findings.append(Finding("note", "This is a game of turns.", remedy))
        try:
            for group in env.groups:
                check_input_count(group.observations.leaves)
            env.reset(seed)
            play = Play(env, seed)
            if steps:
                play.run(steps)
            else:
                play.run(_USUAL_STEPS, _USUAL_SECONDS)
            report.findings += findings_of(play)
            report.findings += _unrepeatable(play)
            notes, report.hindsight_words = goal_advice(play.goals)
            report.findings += notes
            is_plain = isinstance(env, SerialEnvs) and settings.opponent is None
            if is_plain and settings.vectorization != "async":
                report.findings += raw_findings(env, seed)
            report.play, why_no_snapshot = play, env.why_no_snapshot
        except UsageError as error:
            report.findings.append(Finding("error", error.problem, error.remedy))
    if report.play:
        patience = _LEAST_PATIENCE_S + 5 * (time.monotonic() - began)
        if not is_made_once(settings):
            report.findings += second_copy_findings(settings, seed, _replay_length(play))
        advised = replace(settings, **report.advised_settings)
        report.exact_resume = _exact_resume(advised, play, why_no_snapshot, patience)
    report.findings = sorted(
        dict.fromkeys(report.findings),
        key=lambda finding: ("error", "warning", "note").index(finding.severity),
    )
    return report


def _treatments(env: Any) -> list[str]:
    lines = (line for each in env.groups for line in describe_parts(each.observations.leaves))
    return list(dict.fromkeys(lines))


def _fitting_agents(env: Any) -> list[str]:
    if env.is_team:
        return sorted(each.command_name() for each in (IPPO, *shipped(IPPO)))
    seen = env.observation_space[POLICY] if env.critic_only else env.observation_space
    names = []
    for each in shipped(Agent):
        has_attributes = all(env.attribute(name) is not None for name in each.env_attributes)
        if has_attributes and not each.is_offline:
            with suppress(UsageError):
                each.plan(each.Settings(), Layout.of(seen, "observation"), env.actions, {})
                names.append(each.command_name())
    return sorted(set(names))


def _unrepeatable(play: Play) -> Iterator[Finding]:
    """The global streams have moved on, so an env that draws from them plays another game."""
    play.env.reset(play.seed)
    again = RandomPlayer(play.env, play.seed).run(_replay_length(play))
    if differing := [step for step, checksum in enumerate(again) if checksum != play.trace[step]]:
        yield Finding(
            "warning",
            f"The same seed and actions gave another result, from step {differing[0] + 1} on.",
            "Call super().reset(seed=seed), draw from self.np_random only, and let reset clear "
            "all that an episode leaves behind.",
        )


def _replay_length(play: Play) -> int:
    return max(1, min(_LONGEST_REPLAY, play.steps // 4))


def _exact_resume(settings: EnvSettings, play: Play, why_not: str | None, seconds: float) -> str:
    if why_not:
        return f"no, episodes will restart: {why_not}"
    if settings.exclusive:
        return "not tried, since that takes another copy of the env"
    if why_not := why_no_exact_resume(settings, play.seed, _replay_length(play), seconds):
        return f"no: {why_not}"
    return "yes"
