"""An off-policy agent as the first release's manual had users write one."""

from rltool.agents import OffPolicyAgent, OffPolicySettings
from rltool.functional import huber_loss
from rltool.models import QHead


class PlainDQN(OffPolicyAgent):
    """DQN with no target network."""

    Settings = OffPolicySettings
    roles = ("q_network",)

    @classmethod
    def default_components(cls, observations):
        return cls.usual_components() | {
            "model": {"_target_": "rltool.models.MLP", "hidden": [16], "activation": "relu"},
            "noise": {"_target_": "rltool.noises.EpsilonGreedy"},
        }

    def __init__(self, observation_space, action_space, **options):
        super().__init__(observation_space, action_space, **options)
        self.set_policy(QHead(self.actions))
        self.set_replay()
        self.optimizer = self.build_optimizer(self.policy.parameters())
        self.step = self.backend.compile(self.gradient_step)

    def update(self, batches):
        return self.step.scan(*batches)

    def value_of(self, features):
        return self.policy.network(*features).amax(-1)

    def gradient_step(self, *tensors):
        batch = self.transitions_of(tensors)
        target = batch.reward + batch.discount * self.value_of(batch.next_features).detach()
        value = self.policy.network(*batch.features).gather(-1, batch.action).squeeze(-1)
        loss = batch.mean(huber_loss(value, target))
        self.optimizer.minimize(loss)
        return {"loss/total": loss} | self.value_metrics(batch, value, target)
