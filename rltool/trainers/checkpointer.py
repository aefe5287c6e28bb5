"""Saves all of a run's state, and brings it back, on every rank alike."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

import torch

from rltool.envs.snapshots.taking import RESTART
from rltool.errors import UsageError
from rltool.runs import RunDirectory
from rltool.runs.saves import Save, Saves
from rltool.trainers import streams
from rltool.trainers.training import Training

_log = logging.getLogger("rltool")

# By default a save waits this many times as long as the one before took, so that saves take a
# fiftieth of the time, and under a twentieth even while a memory fills.
_WORK_PER_SAVE = 50
_LEAST_WAIT_S, _USUAL_WAIT_S = 1.0, 60.0


class Checkpointer:
    """Only the first rank has the run directory. If that has none either, nothing is kept."""

    def __init__(self, training: Training) -> None:
        self._training, self._trackers = training, training.trackers_by_name
        self._run, self._settings, self._ranks = training.run, training.settings, training.ranks
        memories = (each for agent in training.agents for each in agent.memories)
        self._memories = list(dict.fromkeys(memories))  # One that agents share is saved once.
        run = training.run
        place = self._ranks.from_first(run and (run.path, run.trust, run.is_resumed))
        path, trust, is_resumed = place or (None, False, False)
        self._saves: Any = path and Saves(path, self._ranks.index, trust)
        self.resumes: bool = is_resumed
        self._saved_position = training.position
        self._saved_at, self._wait_s = time.perf_counter(), _LEAST_WAIT_S
        self._start_interval()

    @property
    def has_unsaved_progress(self) -> bool:
        return self._training.position != self._saved_position

    @property
    def next_due(self) -> float:
        return self._interval.next_due

    def is_due(self, position: int) -> bool:
        """A given interval holds exactly. The default one gives way when saves cost too much."""
        has_crossed = self._interval.due(position)
        if self._settings.checkpoint_interval is not None:
            return has_crossed
        self._is_wanted |= has_crossed
        waited = time.perf_counter() - self._saved_at
        return waited >= self._wait_s and (self._is_wanted or waited >= _USUAL_WAIT_S)

    def save(self, loop: dict[str, Any], why_no_env: str | None = None) -> None:
        """`loop` is the trainer's own state. With `why_no_env`, the env's is left out."""
        if not self._saves:
            return
        began, env = time.perf_counter(), self._training.env
        agents = {name: each.checkpoint() for name, each in self._trackers.items()}
        try:
            snapshot = None if why_no_env else env.snapshot()
        except UsageError:  # This happens when a worker was killed.
            snapshot, why_no_env = None, "a worker of the env had ended"
        state = {
            "loop": loop,
            "memories": [(each.memory_size, each.state_dict()) for each in self._memories],
            "streams": streams.state_dict(),
            "threads": torch.get_num_threads(),
            "ranks": self._ranks.count,
            "why_no_env": None if snapshot else why_no_env or env.why_no_snapshot,
        }
        self._saves.write(self._training.position, agents, state, snapshot)
        self._ranks.each(0)  # Nothing older may go until every rank has written this checkpoint.
        self._save_last_weights()
        self._saves.prune(self._settings.keep_checkpoints)
        self._saved_position, self._is_wanted = self._training.position, False
        self._plan_next_wait(began)

    def save_after_env_failure(self, loop: dict[str, Any], why_no_env: str | None) -> None:
        """Keeps the progress, except under torchrun, whose ranks may be at different steps."""
        self._training.check_finite()  # Weights that diverged would be the real cause.
        if self._ranks.count == 1 and self.has_unsaved_progress:
            try:
                self.save(loop, why_no_env)
            except UsageError as error:  # The env's error matters more.
                _log.warning("The latest steps were not saved. %s", error)

    def restore(self, load_loop: Callable[[dict[str, Any]], None]) -> bool:
        """Loads the newest whole checkpoint, and hands the trainer's own state to `load_loop`.

        Returns whether the running episodes go on.
        """
        began, goes_on = time.perf_counter(), True
        if (save := self._newest_of_all_ranks(self._training.env.snapshots.is_on)) is not None:
            goes_on = self._load(save, load_loop)
        elif any(each.run and each.run.has_checkpoint for each in self._trackers.values()):
            raise UsageError(
                f"{self._run and self._run.path} has weights, but no checkpoints/step-* to resume "
                "from. init_from= starts a new run from them."
            )
        else:
            self._start_over()
        # Only now, with nothing left to refuse, does the folder change.
        self._saves.drop_after(-1 if save is None else save.timesteps)
        progress = {each.run: each.agent.timesteps for each in self._trackers.values() if each.run}
        if self._run is not None:
            progress[self._run] = self._training.position
        for run, timesteps in progress.items():
            run.rewind(timesteps)
        if save is not None:
            self._save_last_weights()
            self._plan_next_wait(began)  # Loading takes about as long as saving.
        return goes_on

    def _start_over(self) -> None:
        """With no checkpoint, refuses to overwrite results, and else says what happens."""
        path = self._run and self._run.path
        status = self._ranks.from_first(path and RunDirectory.read_summary(path).get("status"))
        if status in ("completed", "stopped"):
            raise UsageError(
                f"The run in {path or 'run_dir'} is finished, and its checkpoints are gone. Going "
                "on would start from 0 and overwrite its results.\nconfig=RUN_DIR/config.yaml "
                "starts a new run with its settings."
            )
        if self._ranks.is_first:
            _log.warning("%s has no checkpoint, so the run starts again from 0.", path)

    def _newest_of_all_ranks(self, with_env: bool) -> Save | None:
        """The newest checkpoint that every rank has whole. A kill may leave some one ahead."""
        limit = math.inf
        while True:
            save = self._saves.newest(limit, with_env)
            if save is not None and save.state["ranks"] != self._ranks.count:
                raise UsageError(
                    f"The run had {save.state['ranks']} ranks, each with its own envs, and now has "
                    f"{self._ranks.count}. Start as many as before, or use init_from=."
                )
            found = self._ranks.each(-1 if save is None else save.timesteps)
            if (limit := min(found)) == max(found):
                return save

    def _load(self, save: Save, load_loop: Callable[[dict[str, Any]], None]) -> bool:
        env = self._training.env
        if list(save.agents) != list(self._trackers):
            raise UsageError(
                f"{save.folder} is of the agents {list(save.agents)}, not {list(self._trackers)}."
            )
        if save.timesteps >= self._settings.length + sum(self._ranks.each(env.num_envs)):
            raise UsageError(
                f"The run is past trainer.{self._settings.unit}={self._settings.length} already. "
                f"Set it above {save.timesteps}."
            )
        for name, tracker in self._trackers.items():
            tracker.load_agent(save.agents[name], str(save.folder))
        for memory, (size, state) in zip(self._memories, save.state["memories"], strict=True):
            memory.grow(size)  # A long rollout may have grown the saved memory.
            memory.load_state_dict(state)
        load_loop(save.state["loop"])
        goes_on = save.env is not None and env.restore(save.env)
        is_offline = self._settings.unit == "updates"  # and so has no episodes
        if save.env is None and self._ranks.is_first and not is_offline:
            _log.warning(RESTART, save.state["why_no_env"] or env.why_no_snapshot)
        streams.load_state_dict(save.state["streams"])  # Restoring the env may have drawn some.
        torch.set_num_threads(save.state["threads"])  # Their number settles the order of sums.
        self._saved_position = save.timesteps
        self._start_interval()
        return goes_on

    def _plan_next_wait(self, began: float) -> None:
        self._saved_at = time.perf_counter()
        self._wait_s = max(_LEAST_WAIT_S, _WORK_PER_SAVE * (self._saved_at - began))

    def _start_interval(self) -> None:
        given = self._settings.checkpoint_interval
        self._interval, self._is_wanted = self._training.interval(given, times_by_default=10), False

    def _save_last_weights(self) -> None:
        for tracker in self._trackers.values():
            tracker.save("last")
