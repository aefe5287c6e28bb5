"""How a worker's thread has the run in its process save and stop."""

import signal
import threading


def terminate_own_process() -> None:
    """A SIGTERM from any thread, for the handler. On Windows, `os.kill` would pass that over."""
    if hasattr(signal, "pthread_kill"):  # which also wakes the main thread if it is waiting
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        signal.raise_signal(signal.SIGTERM)
