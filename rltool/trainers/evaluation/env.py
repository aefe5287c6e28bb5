"""The env that evaluation plays."""

from dataclasses import replace

from rltool.envs import BatchedEnv, EnvSettings, make_env
from rltool.envs.factory.making import RenderMode
from rltool.trainers.evaluation.video import prepare_to_render


def make_evaluation_env(settings: EnvSettings, render_mode: RenderMode = None) -> BatchedEnv:
    """One copy where the env allows it, so that results do not depend on how it was vectorized."""
    if settings.vectorization != "native":
        settings = replace(settings, vectorization="auto", processes=None)
    if render_mode is not None:
        prepare_to_render(render_mode)
    return make_env(replace(settings, num_envs=None), render_mode=render_mode)
