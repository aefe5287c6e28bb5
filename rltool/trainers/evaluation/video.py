"""Pictures of evaluation episodes: as a file, or as a small GIF for TensorBoard."""

import io
import math
import os
import sys
from abc import ABC, abstractmethod
from ctypes.util import find_library
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from rltool.arrays import to_numpy
from rltool.envs import BatchedEnv
from rltool.errors import UsageError
from rltool.storage.extras import require_extra
from rltool.storage.outputs import MARK

_USUAL_FPS = 30


class Clip(ABC):
    """`shoot` adds what the env shows now, and `encode` ends the clip and gives its bytes."""

    _most_fps: ClassVar[int]  # of a quicker env, only every second step is drawn, or fewer

    def __init__(self, env: BatchedEnv) -> None:
        self._env = env
        self._fps = float((env.attribute("metadata") or {}).get("render_fps") or _USUAL_FPS)
        self._stride, self._steps = math.ceil(self._fps / self._most_fps), 0
        self.width = self.height = 0

    def shoot(self) -> None:
        if self._steps % self._stride == 0:
            self._add(self._frame())
        self._steps += 1

    @abstractmethod
    def _add(self, frame: np.ndarray) -> None: ...

    @abstractmethod
    def encode(self) -> bytes: ...

    def _frame(self) -> np.ndarray:
        try:
            rendered = self._env.render()
        except Exception as error:
            if self._env.attribute("mujoco_renderer") and _lacks_display():
                raise UsageError(
                    f"The env cannot draw ({error}). Without a display, MuJoCo needs EGL or "
                    "OSMesa.\nOn Debian or Ubuntu, run: apt install libegl1 libgl1-mesa-dri"
                ) from error
            if type(error).__name__ == "DependencyNotInstalled":
                require_extra("video", "pygame", "Drawing this env")
            raise
        frame = to_numpy(rendered)
        if frame.ndim != 3 or frame.shape[2] not in (3, 4) or frame.dtype != np.uint8:
            found = "None" if rendered is None else f"{frame.dtype} of shape {frame.shape}"
            raise UsageError(
                f"A video needs the env's render to return uint8 of [height, width, 3], not "
                f'{found}. Make the env with render_mode="rgb_array".'
            )
        return np.ascontiguousarray(frame[..., :3])


class Gif(Clip):
    """Its frames wait in memory, so beyond `most_frames` it keeps every second one, and so on."""

    _most_fps = 35  # players slow quicker ones down

    def __init__(
        self, env: BatchedEnv, longest_side: float = math.inf, most_frames: int = 1000
    ) -> None:
        super().__init__(env)
        self._longest_side, self._most_frames = longest_side, most_frames
        self._images: list[Any] = []

    @classmethod
    def for_tensorboard(cls, env: BatchedEnv) -> Self:
        require_extra("video", "PIL", "trainer.eval_video")
        return cls(env, longest_side=320, most_frames=200)

    def _add(self, frame: np.ndarray) -> None:
        from PIL import Image

        image = Image.fromarray(frame)
        if not self._images:
            shrink = max(1, max(image.size) / self._longest_side)
            self.width, self.height = (max(1, round(side / shrink)) for side in image.size)
        image = image.resize((self.width, self.height), Image.Resampling.BOX)
        self._images.append(image.quantize(method=Image.Quantize.FASTOCTREE))
        if len(self._images) > self._most_frames:
            self._images, self._stride = self._images[::2], 2 * self._stride

    def encode(self) -> bytes:
        file, (first, *rest) = io.BytesIO(), self._images
        milliseconds = round(1000 * self._stride / self._fps, -1)
        options = {"duration": milliseconds, "loop": 0, "comment": MARK, "optimize": False}
        first.save(file, "GIF", save_all=True, append_images=rest, **options)
        return file.getvalue()


class Mp4(Clip):
    _most_fps = 60

    def __init__(self, env: BatchedEnv) -> None:
        import av

        super().__init__(env)
        self._file = io.BytesIO()
        self._container = av.open(self._file, "w", format="mp4")
        self._container.metadata["comment"] = MARK
        codec = "libx264" if "libx264" in av.codecs_available else "mpeg4"
        rate = Fraction(self._fps / self._stride).limit_denominator(100)
        self._stream = self._container.add_stream(codec, rate)
        self._stream.pix_fmt, self._stream.options = "yuv420p", {"preset": "veryfast"}

    def _add(self, frame: np.ndarray) -> None:
        import av

        # The only colour format that all players take needs even sides.
        frame = np.pad(frame, [(0, side % 2) for side in frame.shape[:2]] + [(0, 0)], "edge")
        if not self.width:
            self.height, self.width = self._stream.height, self._stream.width = frame.shape[:2]
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))

    def encode(self) -> bytes:
        self._container.mux(self._stream.encode())
        self._container.close()
        return self._file.getvalue()


_FORMATS: dict[str, tuple[type[Clip], str]] = {".mp4": (Mp4, "av"), ".gif": (Gif, "PIL")}


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"video= takes a file that ends in .mp4 or .gif, not {path}.")


def clip_class(path: Path) -> type[Clip]:
    """For a path that has passed `check_format`."""
    kind, module = _FORMATS[path.suffix.lower()]
    require_extra("video", module, f"video={path}")
    return kind


def prepare_to_render(mode: str) -> None:
    """Points pygame and MuJoCo at what works here. They read it when they are imported."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if not _lacks_display():
        return
    if mode == "human" and "SDL_VIDEODRIVER" not in os.environ:
        raise UsageError("render=true opens a window, and there is no display. Use video=run.mp4.")
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    for name, library in (("egl", "EGL"), ("osmesa", "OSMesa")):
        if "MUJOCO_GL" not in os.environ and find_library(library):
            os.environ["MUJOCO_GL"] = name


def _lacks_display() -> bool:
    return sys.platform == "linux" and not any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY")))
