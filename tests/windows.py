"""Makes Linux lack what Windows lacks, and refuse what it refuses."""

import errno
import os
import select
import signal
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

# Not os.fork, which rltool calls only where sys.platform is Linux.
UNIX_ONLY = {
    signal: "SIGHUP SIGUSR1 SIGUSR2 SIGALRM SIGCONT setitimer pthread_sigmask pthread_kill",
    os: "killpg sched_getaffinity sched_yield",
}


def lose_unix(patch):
    """`patch` is a MonkeyPatch."""
    kill, poll, parent = os.kill, Connection.poll, os.getppid()

    def poll_or_raise(self, timeout=0.0):
        if (is_ready := poll(self, timeout)) and _is_at_its_end(self):
            raise BrokenPipeError
        return is_ready

    for module, names in UNIX_ONLY.items():
        for name in names.split():
            patch.delattr(module, name)
    patch.setattr(os, "kill", lambda pid, _: kill(pid, signal.SIGKILL))  # TerminateProcess
    patch.setattr(os, "getppid", lambda: parent)  # also when that has died
    patch.setattr(Connection, "poll", poll_or_raise)


def _is_at_its_end(connection):
    poller = select.poll()
    poller.register(connection.fileno(), select.POLLIN)
    return all(not events & select.POLLIN for _, events in poller.poll(0))


def guard_files_in_use(patch):
    """No file that this process has open or mapped is renamed, replaced or deleted."""

    def guarded(function):
        def call(*paths, **options):
            folder = options.get("dir_fd")
            base = Path.cwd() if folder is None else Path(f"/proc/self/fd/{folder}").readlink()
            for path in (base / each for each in paths):
                if any(each.is_relative_to(path) for each in _files_in_use()):
                    error = PermissionError(errno.EACCES, f"{path.name} is in use")
                    error.winerror = 32
                    raise error
            return function(*paths, **options)

        return call

    for name in ("replace", "rename", "unlink", "remove"):
        patch.setattr(os, name, guarded(getattr(os, name)))


def _files_in_use():
    maps = Path("/proc/self/maps").read_text().splitlines()
    names = {line.split(maxsplit=5)[-1] for line in maps if "/site-packages/" not in line}
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            names.add(str(link.readlink()))
    # The runs' locks are left out, since filelock orders its steps differently on Windows.
    return [Path(name) for name in names if name.startswith("/") and not name.endswith(".lock")]
