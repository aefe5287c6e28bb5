from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rltool.envs import EnvSettings, make_env, wrap_env
from rltool.errors import UsageError
from tests.envs.fakes import Counter, Echo, Picky, TorchCounter
from tests.envs.forms import FORMS, IN_PROCESS, batch, play
from tests.extras import TAXI

SOURCES = pytest.mark.parametrize("source", ["info", "observation", "method"])
STATE_0, STATE_1, STATE_2, STATE_3 = [1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1], [1, 0, 0, 1]
ANYTHING = [1, 1, 1, 1]


def first_legal(env):
    return env.observation[-1].argmax(1)[:, None]


def masks(transitions, name, count):
    return [transition[name][-1] for transition in transitions[:count]]


def pickies(source, **options):
    return [partial(Picky, source, length, random=False, **options) for length in (3, 4)]


@SOURCES
@pytest.mark.parametrize("form", ["plain", *FORMS])
def test_each_mask_belongs_to_its_state(form, source):
    with batch(form, pickies(source)) as env:
        rows, _ = play(env, 9, first_legal)
        assert env.masked
        assert len(env.observation) == len(env.observations.leaves) + 1
        assert env.observation[-1].dtype == bool
    # These two have reset before rltool can ask them.
    is_too_late = source == "method" and form in ("async-SameStep", "hand_made-SameStep")
    last = ANYTHING if is_too_late else STATE_3
    assert masks(rows[0], "observation", 6) == [STATE_0, STATE_1, STATE_2] * 2
    assert masks(rows[0], "next", 6) == [STATE_1, STATE_2, last] * 2
    if form != "plain":
        assert masks(rows[1], "observation", 8) == [STATE_0, STATE_1, STATE_2, STATE_3] * 2


@SOURCES
@pytest.mark.parametrize("form", IN_PROCESS)
def test_an_empty_last_mask_allows_everything(form, source):
    rows, _ = play(batch(form, pickies(source, last_mask="empty")), 7, first_legal)
    assert masks(rows[0], "next", 6) == [STATE_1, STATE_2, ANYTHING] * 2


@pytest.mark.parametrize("source", ["info", "method"])
@pytest.mark.parametrize("vectorization", ["sync", "async"])
def test_a_missing_last_mask_allows_everything(vectorization, source):
    kwargs = {"source": source, "length": 3, "random": False, "last_mask": "missing"}
    settings = EnvSettings(id="tests.envs.fakes:Picky", kwargs=kwargs, vectorization=vectorization)
    with make_env(settings, 2) as env:
        rows, _ = play(env, 6, first_legal)
    assert masks(rows[1], "next", 6) == [STATE_1, STATE_2, ANYTHING] * 2


def test_a_mask_in_the_observation_stays_a_leaf():
    env = wrap_env(Picky("observation", random=False))
    assert [part.tolist() for part in env.reset()] == [[STATE_0], [[1, 0, 0, 0]], [STATE_0]]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_torch_simulators_masks_are_tensors(mode):
    env = wrap_env(TorchCounter(stagger=1, autoreset_mode=mode, masks=True))
    rows, _ = play(env, 7, lambda env: env.observation[-1].int().argmax(1, keepdim=True))
    assert masks(rows[0], "observation", 6) == [[1, 0], [0, 1], [1, 0]] * 2
    assert masks(rows[0], "next", 3) == [[0, 1], [1, 0], [0, 1]]
    assert env.observation[-1].dtype == torch.bool


class Announcing(Echo):
    """Gives `usual` as its mask, and `odd` at step 2."""

    def __init__(self, usual, odd, action_space=None):
        super().__init__(action_space=action_space or spaces.Discrete(4))
        self.usual, self.odd = usual, odd

    def reset(self, **arguments):
        return super().reset(**arguments)[0], self._info()

    def step(self, action):
        return *super().step(action)[:4], self._info()

    def _info(self):
        mask = self.odd if self.steps == 2 else self.usual
        return {} if mask is None else {"action_mask": mask}


@pytest.mark.parametrize("form", [*IN_PROCESS, "async-Disabled"])
@pytest.mark.parametrize(
    ("odd", "problem"),
    [
        (None, "is missing"),
        (np.zeros(4), "allows no action"),
        (np.ones(3), r".*shape \(3,\)"),
        (np.array([0, -np.inf, 0, 0]), "must hold only"),
    ],
    ids=["missing", "empty", "short", "logits"],
)
def test_a_bad_mask_is_located(form, odd, problem):
    usual = np.ones(4)
    makers = [partial(Announcing, usual, usual), partial(Announcing, usual, odd)]
    with batch(form, makers) as env, pytest.raises(UsageError, match=f"env 1 at step 2 {problem}"):
        play(env, 2)


def test_an_empty_first_mask_is_refused():
    with pytest.raises(UsageError, match="env 0 after reset allows no action"):
        wrap_env(Announcing(np.zeros(4), None)).reset()


@pytest.mark.parametrize("form", ["serial", "sync-SameStep", "async-Disabled"])
@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.MultiDiscrete([2, 3]), (np.int8([1, 0]), np.int8([0, 1, 1]))),
        (spaces.MultiDiscrete([2, 3]), [True, False, False, True, True]),
        (
            spaces.Dict([("b", spaces.Discrete(3)), ("a", spaces.Discrete(2))]),
            {"b": np.int8([0, 1, 1]), "a": np.int8([1, 0])},
        ),
    ],
    ids=["tuple", "list", "dict"],
)
def test_masks_of_several_choices_are_joined(form, space, mask):
    with batch(form, [partial(Announcing, mask, mask, space)] * 2) as env:
        rows, _ = play(env, 5)
    assert masks(rows[1], "next", 5) == [[1, 0, 0, 1, 1]] * 5


def test_a_wrappers_method_outranks_the_envs():
    class OnlyTheLast(gymnasium.Wrapper):
        def action_masks(self):
            return [0, 0, 0, 1]

    env = wrap_env(gymnasium.wrappers.TimeLimit(OnlyTheLast(Picky("method")), 9))
    assert env.reset()[-1].tolist() == [[0, 0, 0, 1]]


def test_taxis_masks_are_found_unless_switched_off():
    env = make_env(EnvSettings(id=TAXI))
    state, mask = env.reset(seed=0)
    assert mask[0].tolist() == env.attribute("action_mask")(state[0]).tolist()
    env = make_env(EnvSettings(id=TAXI, action_masks=False))
    assert (len(env.reset(seed=0)), env.masked) == (1, False)


@pytest.mark.parametrize("make", [Counter, partial(Announcing, [1], [1], spaces.Box(-1, 1))])
def test_other_envs_are_not_masked(make, caplog):
    env = wrap_env(make())
    rows, _ = play(env, 2)
    assert (env.masked, len(rows[0][1]["next"]), caplog.text) == (False, 1, "")


def test_masks_that_begin_after_the_reset_are_not_ignored_in_silence(caplog):
    user_env = Announcing(None, None)
    env = wrap_env(user_env)
    env.reset()
    user_env.usual = np.ones(4)
    env.step(np.array([[0]]))
    assert "from step but not from reset" in caplog.text
