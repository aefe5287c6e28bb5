"""The first release's example of an on-policy agent, unchanged."""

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
        self.compiled_step = self.backend.compile(self.gradient_step)

    def improve(self, samples):
        """Python: what happens when."""
        minibatches = self.minibatches(batch_size=128)
        for _ in range(self.settings.epochs):
            metrics = self.finish_epoch(self.compiled_step.scan(*self.deal(samples, minibatches)))
        return metrics

    def gradient_step(self, mask, *tensors):
        """Tensors only, so that a backend can capture it. `mask` is 0 on padding."""
        batch = self.batch_of(tensors)
        output, value = self.forward(batch)
        log_prob, _ = self.assess(output, batch)
        advantage = standardize(batch.advantage, mask)
        weight = (advantage / self.settings.temperature).exp().clamp(max=20)
        loss = masked_mean(squared_error(value, batch.value_target) - weight * log_prob, mask)
        self.optimizer.minimize(loss)
        return {"loss/total": loss}
