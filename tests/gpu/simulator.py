import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


class Simulator(VectorEnv):
    """A user's env on a GPU, which never waits for it and has no attribute `device`.

    It observes its count of steps and its row, and pays the count, for `length` steps.
    """

    def __init__(self, num_envs=4, length=3, mode="SameStep", masks=False, place="cuda"):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode(mode)}
        self.single_observation_space = spaces.Box(0, 5000, (2,))
        self.single_action_space = spaces.Discrete(2) if masks else spaces.Box(-2, 2, (1,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._length, self._masks = length, masks
        self.counts = torch.zeros(num_envs, device=place)
        self._rows = torch.arange(num_envs, device=place).float()

    def reset(self, *, seed=None, options=None):
        self.counts *= ~options["reset_mask"] if options else 0
        return self._observe(), self._info()

    def step(self, action):
        assert action.device == self.counts.device, "Actions must come on the env's device."
        self.counts = (self.counts + 1) * (self.counts != self._length)
        reward, is_over, info = self.counts.clone(), self.counts == self._length, self._info()
        if self.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP:
            final = {"final_obs": self._observe(), "final_info": info}
            self.counts *= ~is_over
            info = self._info() | final
        return self._observe(), reward, is_over & False, is_over, info

    def _observe(self):
        return torch.stack([self.counts, self._rows], 1)

    def _info(self):
        info = {"cost": self._rows + self.counts, "log": {"mean": self.counts.mean()}}
        if self._masks:
            info["action_mask"] = torch.stack([self.counts % 2 == 0, self.counts % 2 == 1], 1)
        return info
