import io
import os
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import av
import gymnasium
import numpy as np
import pytest
from PIL import Image

from rltool.envs import wrap_env
from rltool.trainers.evaluation.video import Gif

CLOCK = """
import numpy as np
from mine import Counter

class Clock(Counter):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def render(self):
        return np.full((33, 47, 3), [100 * self.time, 0, 200], np.uint8)
"""


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "MUJOCO_GL"):
        monkeypatch.setenv(name, "")  # so that what rltool sets is undone too
        monkeypatch.delenv(name)


def frames(file):
    with av.open(file) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


@pytest.mark.parametrize("file", ["new/run.mp4", "run.GIF"])
def test_a_video_has_the_frames_of_the_episodes_asked_for(train, rltool, write, file):
    write("clock.py", CLOCK)
    train("run_dir=run", "env=clock.py:Clock")
    for episodes, more in [(1, ()), (2, ("video_episodes=2",))]:
        assert rltool("eval", "checkpoint=run", f"video={file}", *more).status == 0
        colours = [[0, 0, 200], [100, 0, 200], [200, 0, 200]] * episodes
        np.testing.assert_allclose(frames(file).mean((1, 2)), colours, atol=6)
        with av.open(file) as container:
            assert container.duration / av.time_base == pytest.approx(0.3 * episodes)


def test_classic_control_draws_without_a_display_or_another_result(train, rltool):
    train("run_dir=run", "env=CartPole-v1")
    evaluate = ("eval", "checkpoint=run", "episodes=2")
    filmed = rltool(*evaluate, "video=run.mp4")
    assert filmed.out.startswith(rltool(*evaluate).out) and not filmed.err
    first, *_, last = frames("run.mp4")
    assert first.shape == (400, 600, 3) and (first != last).any()


@pytest.mark.skipif(not find_library("EGL"), reason="needs libegl1 and libgl1-mesa-dri")
def test_mujoco_draws_without_a_display(train):
    train("run_dir=run", "env=InvertedPendulum-v5")
    small = ["episodes=1", "max_episode_steps=2", "env.kwargs.width=64", "env.kwargs.height=48"]
    command = [sys.executable, "-m", "rltool", "eval", "checkpoint=run", "video=run.gif", *small]
    subprocess.run(command, check=True)  # apart, since a process chooses its OpenGL only once
    assert frames("run.gif")[0].shape == (48, 64, 3) and frames("run.gif")[0].std() > 10


def test_render_draws_in_a_window_where_there_can_be_one(train, rltool, write):
    write(
        "clock.py",
        CLOCK.replace("        return np.full", "        print('drew')\n        return np.full"),
    )
    train("run_dir=run", "env=clock.py:Clock")
    show = ("eval", "checkpoint=run", "episodes=1", "render=true")
    if sys.platform == "linux":
        rltool(*show).assert_refused("no display", "video=")
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    assert rltool(*show).out.count("drew") >= 3


def test_a_long_gif_keeps_its_pace_with_fewer_frames():
    with wrap_env(gymnasium.make("Pendulum-v1", render_mode="rgb_array")) as env:
        env.reset(0)
        clip = Gif(env, longest_side=100, most_frames=4)
        for _ in range(12):
            clip.shoot()
            env.step(np.ones((1, 1), np.float32))
    gif = Image.open(io.BytesIO(clip.encode()))
    assert (gif.size, gif.n_frames, gif.info["duration"]) == ((100, 100), 3, 130)


@pytest.mark.parametrize(
    ("arguments", "fact"),
    [
        ("video=run.avi", ".mp4 or .gif"),
        ("video=mine.py/run.mp4", "Cannot write"),
        ("video=holiday.mp4", "so it is kept"),
        ("video=run.mp4 output=run.mp4", "its own file"),
        ("video=run.mp4 render=true", "Leave out render= or video="),
        ("video=run.mp4 episodes=2 video_episodes=3", "episodes=3 or more"),
        ("video_episodes=2", "video=run.mp4"),
    ],
)
def test_a_mistake_is_refused_before_the_checkpoint_is_opened(rltool, arguments, fact):
    Path("holiday.mp4").write_text("mine")
    rltool("eval", "checkpoint=missing", *arguments.split()).assert_refused(fact)


def test_a_missing_extra_and_an_env_that_cannot_draw_are_named(train, rltool, monkeypatch):
    train("run_dir=run")
    rltool("eval", "checkpoint=run", "video=run.mp4").assert_refused("cannot render")
    monkeypatch.setitem(sys.modules, "av", None)
    rltool("eval", "checkpoint=run", "video=run.mp4").assert_refused("'.[video]'")
    assert not Path("run.mp4").exists()
