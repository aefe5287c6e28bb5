"""Your own algorithm: advantage-weighted regression (Peng et al. 2019), without its replay.

rltool train agent._target_=examples/own_agent.py:AWR agent.temperature=0.5
"""

from dataclasses import dataclass

from rltool.agents import OnPolicyAgent, OnPolicySettings
from rltool.functional import masked_mean, squared_error, standardize


@dataclass(kw_only=True)
class AWRSettings(OnPolicySettings):
    learning_rate: float = 1e-3
    temperature: float = 1.0
    epochs: int = 4


class AWR(OnPolicyAgent):
    Settings = AWRSettings

    def __init__(self, observation_space, action_space, **options):
        super().__init__(observation_space, action_space, **options)
        self.optimizer = self.build_optimizer(self.parameters())
        self.gradient_step = self.compile_descent(self.losses, self.optimizer)

    def improve(self, samples):
        """Python: what happens when."""
        minibatches = self.minibatches(batch_size=128)
        for epoch in self.shuffled_epochs(samples, minibatches, self.settings.epochs):
            metrics = self.finish_epoch(self.gradient_step.scan(epoch))
        return metrics

    def losses(self, batch):
        """Tensors only, so that a backend can capture it. `batch.mask` is 0 on padding."""
        output, value = self.forward(batch)
        log_prob, _ = self.assess(output, batch)
        advantage = standardize(batch.advantage, batch.mask)
        weight = (advantage / self.settings.temperature).exp().clamp(max=20)
        losses = squared_error(value, batch.value_target) - weight * log_prob
        return {"loss/total": masked_mean(losses, batch.mask)}
