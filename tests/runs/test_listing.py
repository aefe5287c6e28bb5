from datetime import datetime
from pathlib import Path

from rltool.agents.base.learner import shipped_by_command_name
from rltool.runs.filters import Filter
from rltool.runs.listing import ListedRun
from rltool.storage.imports import name_of


def test_every_shipped_agent_is_listed_and_found_under_its_command_name():
    for name, agent in shipped_by_command_name().items():
        run = ListedRun(Path(), datetime.now(), "killed", {"agent": {"_target_": name_of(agent)}})
        assert run.agent == name
        assert Filter.parse(f"agent={name}").admits(run)
