"""`hydra/launcher=submitit_slurm` and `submitit_local`: a process for each job."""

import shutil
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit
from joblib import cpu_count
from submitit.core.utils import FailedSubmissionError, UncompletedJobError

from rltool.config.launchers import SWEEP_DIRECTORY
from rltool.errors import UsageError
from rltool.experiments.outcomes import RunOutcome
from rltool.experiments.sweeping.launcher import (
    INTERRUPTION,
    Ending,
    Launcher,
    Listener,
    Tasks,
    threads_limited,
)

# Any other setting goes by the executor's name too, as in slurm_partition.
_COMMON_SETTINGS = (
    "cpus_per_task",
    "gpus_per_node",
    "mem_gb",
    "name",
    "nodes",
    "stderr_to_stdout",
    "tasks_per_node",
    "timeout_min",
)
_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_TO_AWAIT_REQUEUE = 60  # Slurm kills 30 s after its SIGTERM, by default


class Cluster(Launcher):
    runs_here = False

    def __init__(self, executor: str, settings: Mapping[str, Any]) -> None:
        if executor == "slurm" and not shutil.which("sbatch"):
            raise UsageError(
                "There is no sbatch here. Run this on a Slurm login node, or use"
                " hydra/launcher=joblib."
            )
        self._executor, self._settings = executor, settings

    def run(self, tasks: Tasks, directory: Path, listener: Listener) -> None:
        pending = dict(zip(tasks, self._submit(tasks, directory), strict=True))
        try:
            while pending:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
                for index in [index for index, job in pending.items() if job.done()]:
                    listener.ended(index, _ending_of(pending.pop(index)))
                listener.waited()
        except KeyboardInterrupt:
            for job in pending.values():
                job.cancel(check=False)
            raise

    def use_each_process_once(self) -> None:
        """As it does anyway."""

    def _submit(self, tasks: Tasks, directory: Path) -> list[Any]:
        settings = {
            name if name in _COMMON_SETTINGS else f"{self._executor}_{name}": value
            for name, value in self._settings.items()
            if value is not None
        }
        folder = settings.pop(f"{self._executor}_submitit_folder")
        limit = {key: settings.pop(key) for key in [*settings] if key.endswith("max_num_timeout")}
        # The local executor starts every job at once.
        cores = cpu_count() // len(tasks) if self._executor == "local" else 1
        cores = settings.get("cpus_per_task") or settings.get("slurm_cpus_per_gpu") or cores
        try:
            executor = submitit.AutoExecutor(
                folder.replace(SWEEP_DIRECTORY, str(directory)), self._executor, **limit
            )
            executor.update_parameters(**settings)
            with threads_limited(cores):
                return executor.submit_array([_Preemptible(task) for task in tasks.values()])
        except (UncompletedJobError, FailedSubmissionError, OSError) as error:
            raise UsageError(
                f"The jobs could not be submitted: {error}\nMend the hydra.launcher settings."
            ) from None


@dataclass
class _Preemptible:
    """Saves before submitit requeues the job, which it would do in the middle of a step."""

    task: Callable[[], Ending]

    def __call__(self) -> Ending:
        warnings: list[int] = []

        def save(number: int, _: object) -> None:
            if not warnings:
                warnings.append(number)
                signal.raise_signal(signal.SIGUSR1)

        # While it trains, the trainer has its own handler, which saves.
        signal.signal(signal.SIGUSR1, signal.default_int_handler)
        requeue: Any = signal.signal(submitit.JobEnvironment._usr_sig(), save)
        try:
            ending = self.task()
        except KeyboardInterrupt:
            ending = INTERRUPTION
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        # A preemption can begin with SIGTERM, and a job that ended then would count as done.
        if ending.is_interruption:
            for _ in range(_SECONDS_TO_AWAIT_REQUEUE):
                if warnings:
                    requeue(warnings[0], None)  # and exits
                time.sleep(1)
        return ending

    def checkpoint(self) -> Any:
        """What submitit runs next time. The task itself finds the run's checkpoint."""
        return submitit.helpers.DelayedSubmission(self)


def _ending_of(job: Any) -> Ending:
    try:
        ending: Ending = job.result()
    except UncompletedJobError as error:
        # The job's own process writes this text, and submitit keeps no other trace of the cause.
        if "timed-out too many times" in str(error):
            cause = "it ran out of time; raise hydra.launcher.timeout_min or max_num_timeout"
        else:
            cause = f"its process ended without a result; see the logs in {job.paths.folder}"
        return Ending(RunOutcome(None, "failed", cause))
    return ending
