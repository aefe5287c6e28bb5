"""The processes of a user's own AsyncVectorEnv: how they fail, and how they end."""

import pickle
import queue
from collections.abc import Callable
from typing import Any

from gymnasium.vector import AsyncVectorEnv

from rltool.envs.faults import PATIENCE_S, WorkerTraceback, explain_death
from rltool.errors import UsageError


class AsyncVectorProcesses:
    """Listens in on each worker's pipe, since Gymnasium says neither which one failed nor how."""

    def __init__(self, vector: AsyncVectorEnv, when: Callable[[], str]) -> None:
        self._vector: Any = vector
        self.pipes = [
            _Pipe(getattr(pipe, "connection", pipe), row, vector, when)
            for row, pipe in enumerate(vector.parent_pipes)
        ]
        vars(vector)["parent_pipes"] = list(self.pipes)

    def close(self) -> None:
        """Asks the idle workers to close their envs, and kills whichever do not."""
        if self._vector.closed:
            return
        self._vector.closed = True
        try:
            for pipe in self.pipes:
                pipe.ask_to_close()
            for process in self._vector.processes:
                process.join(PATIENCE_S)
        finally:
            for pipe, process in zip(self.pipes, self._vector.processes, strict=True):
                process.kill()
                process.join()
                pipe.connection.close()


class _Pipe:
    def __init__(self, connection: Any, row: int, vector: Any, when: Callable[[], str]) -> None:
        self.connection, self._row, self._when = connection, row, when
        self._process, self._errors = vector.processes[row], vector.error_queue
        self._owes_answer = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.connection, name)

    def send(self, message: Any) -> None:
        self._owes_answer = True
        try:
            self.connection.send(message)
        except OSError:
            raise self._death() from None

    def recv(self) -> Any:
        try:
            answer = self.connection.recv()
        except (EOFError, OSError):
            raise self._death() from None
        self._owes_answer = False
        if not answer[1]:
            raise self._own_error()
        return answer

    def ask_to_close(self) -> None:
        try:
            if self._owes_answer and not self.connection.poll(0.2):
                self._process.kill()  # in the middle of a step, which may never end
                return
            if self._owes_answer:
                self.connection.recv()
            self.connection.send(("close", None))
        except (EOFError, OSError, pickle.UnpicklingError):
            self._process.join(0.2)
            self._process.kill()

    def _own_error(self) -> BaseException:
        row = None
        try:
            while row != self._row:  # several may have failed in this step
                row, _, error, text = self._errors.get(timeout=PATIENCE_S)
        except (queue.Empty, TypeError):
            return RuntimeError("The env raised an error that cannot be sent between processes.")
        if not isinstance(error, UsageError):
            error.__cause__ = WorkerTraceback(f"\n{text.rstrip()}")
        return error

    def _death(self) -> UsageError:
        return explain_death(self._process, f"env {self._row}", self._when())
