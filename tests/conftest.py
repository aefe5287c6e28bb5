import gc
import os
import signal
import sys
import tempfile

import pytest
import torch


def pytest_configure():
    torch.set_num_threads(1)
    # A background job may start with these ignored, and the tests that send them would hang.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
    # Tests also fork through Gymnasium's own AsyncVectorEnv; see `Worker` for the reason.
    os.register_at_fork(after_in_child=gc.freeze)


@pytest.fixture(scope="session", autouse=True)
def private_state_folder():
    """Keeps the tests' signing key away from the user's own."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "RLTOOL_STATE_DIR", folder)
        yield


@pytest.fixture(scope="module", autouse=True)
def earlier_objects_left_alone():
    """Searches and sweeps collect garbage after each run, which would visit millions of them."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def users_files_forgotten(tmp_path_factory):
    """rltool imports users' files for good, so one test's would otherwise hide another's."""
    path, modules = list(sys.path), set(sys.modules)
    yield
    sys.path[:] = path
    scratch = str(tmp_path_factory.getbasetemp())
    for name in sys.modules.keys() - modules:
        if str(getattr(sys.modules[name], "__dict__", {}).get("__file__")).startswith(scratch):
            del sys.modules[name]
