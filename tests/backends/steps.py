"""Small gradient steps in the manner of each family of agents, and batches for them."""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rltool.optim import Adam
from rltool.optim.weights import FlatWeights


def mlp(inputs, outputs, width, activation):
    return nn.Sequential(
        nn.Linear(inputs, width),
        activation(),
        nn.Linear(width, width),
        activation(),
        nn.Linear(width, outputs),
    )


def normal(generator, *shape):
    return generator.standard_normal(shape, np.float32)


class PPOStep:
    """Masked discrete actions."""

    def __init__(self, width=24, batch=37, activation=nn.Tanh):
        self.rows = batch
        self.policy, self.critic = mlp(5, 3, width, activation), mlp(5, 1, width, activation)
        parameters = [*self.policy.parameters(), *self.critic.parameters()]
        self.optimizer = Adam(parameters, 1e-3, 1e-5, max_grad_norm=0.5)
        self.state = [self.optimizer.flat]

    def batch(self, generator):
        action = generator.integers(3, size=(self.rows, 1))
        allowed = (generator.random((self.rows, 3)) < 0.7) | (action == np.arange(3))
        old, advantage, target = normal(generator, 3, self.rows)
        return normal(generator, self.rows, 5), action, allowed, old * 0.2 - 1, advantage, target

    def __call__(self, observation, action, allowed, old_log_prob, advantage, target):
        log_probs = self.policy(observation).masked_fill(~allowed, -1e8).log_softmax(-1)
        ratio = (log_probs.gather(-1, action).squeeze(-1) - old_log_prob).exp()
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        policy_loss = -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
        value_loss = functional.mse_loss(self.critic(observation)[:, 0], target)
        entropy = -(log_probs.exp() * log_probs).sum(-1).mean()
        self.optimizer.minimize(policy_loss + 0.5 * value_loss - 0.01 * entropy)
        return {"policy": policy_loss, "value": value_loss, "entropy": entropy}


class DQNStep:
    """Double and dueling, with a Polyak target."""

    def __init__(self, width=24, batch=37, activation=nn.ReLU):
        self.rows = batch
        self.online = mlp(4, 3, width, activation)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optimizer = Adam(self.online.parameters(), 1e-3, 1e-5, max_grad_norm=10)
        self.state = [self.optimizer.flat, FlatWeights(self.target.parameters()).flat]

    def batch(self, generator):
        observation, reached = normal(generator, 2, self.rows, 4)
        action, ended = (
            generator.integers(2, size=(self.rows, 1)),
            generator.random(self.rows) < 0.1,
        )
        return observation, action, normal(generator, self.rows), reached, ended

    @staticmethod
    def q_values(network, observation):
        value, advantages = network(observation).split([1, 2], -1)
        return value + advantages - advantages.mean(-1, keepdim=True)

    def __call__(self, observation, action, reward, reached, ended):
        with torch.no_grad():
            best = self.q_values(self.online, reached).argmax(-1, keepdim=True)
            following = self.q_values(self.target, reached).gather(-1, best)[:, 0]
            target = reward + 0.99 * ~ended * following
        q = self.q_values(self.online, observation).gather(-1, action)[:, 0]
        loss = functional.smooth_l1_loss(q, target)
        self.optimizer.minimize(loss)
        self.state[1].lerp_(self.optimizer.flat, 0.005)
        return loss, (q - target).abs()


class SACStep:
    """Twin critics, a squashed Gaussian actor and a learned temperature."""

    def __init__(self, width=24, batch=37, activation=nn.ReLU):
        self.rows = batch
        self.actor = mlp(3, 4, width, activation)
        self.critics = nn.ModuleList(mlp(5, 1, width, activation) for _ in range(2))
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_temperature = nn.Parameter(torch.zeros(()))
        groups = self.actor.parameters(), self.critics.parameters(), [self.log_temperature]
        self.optimizers = [Adam(group, 1e-3, 1e-5) for group in groups]
        self.state = [
            *(each.flat for each in self.optimizers),
            FlatWeights(self.targets.parameters()).flat,
        ]

    def batch(self, generator):
        observation, reached = normal(generator, 2, self.rows, 3)
        action, noise, next_noise = normal(generator, 3, self.rows, 2)
        return (
            observation,
            np.tanh(action),
            normal(generator, self.rows),
            reached,
            noise,
            next_noise,
        )

    def sample(self, observation, noise):
        mean, log_std = self.actor(observation).chunk(2, -1)
        log_std = log_std.clamp(-20, 2)
        raw = mean + log_std.exp() * noise
        squashing = 2 * (np.log(2) - raw - functional.softplus(-2 * raw))
        return raw.tanh(), (-0.5 * noise.square() - log_std - squashing).sum(-1)

    @staticmethod
    def q_values(critics, observation, action):
        return [critic(torch.cat([observation, action], -1))[:, 0] for critic in critics]

    def __call__(self, observation, action, reward, reached, noise, next_noise):
        for_actor, for_critics, for_temperature = self.optimizers
        with torch.no_grad():
            temperature = self.log_temperature.exp()
            next_action, log_prob = self.sample(reached, next_noise)
            following = torch.minimum(*self.q_values(self.targets, reached, next_action))
            target = reward + 0.99 * (following - temperature * log_prob)
        q_values = torch.stack(self.q_values(self.critics, observation, action))
        critic_loss = (q_values - target).pow(2).mean()
        for_critics.minimize(critic_loss)
        action, log_prob = self.sample(observation, noise)
        value = torch.minimum(*self.q_values(self.critics, observation, action))
        actor_loss = (temperature * log_prob - value).mean()
        for_actor.minimize(actor_loss)
        for_temperature.minimize(-self.log_temperature * (log_prob.detach() - 2).mean())
        self.state[3].lerp_(for_critics.flat, 0.005)
        return critic_loss, actor_loss


class LSTMStep:
    """A cell unrolled over time, whose carry is zeroed where an episode begins."""

    def __init__(self, width=12, batch=5, steps=9):
        self.rows, self.steps, self.width = batch, steps, width
        self.inlet, self.outlet = nn.Linear(4, 4 * width), nn.Linear(width, 1)
        self.recurrent = nn.Linear(width, 4 * width, bias=False)
        layers = nn.ModuleList([self.inlet, self.recurrent, self.outlet])
        self.optimizer = Adam(layers.parameters(), 1e-3, 1e-5, max_grad_norm=0.5)
        self.state = [self.optimizer.flat]

    def batch(self, generator):
        shape = self.steps, self.rows
        first, carry = generator.random(shape) < 0.2, normal(generator, 2, self.rows, self.width)
        return normal(generator, *shape, 4), first, carry, normal(generator, *shape)

    def __call__(self, observations, first, carry, targets):
        inputs, (hidden, cell), outputs = self.inlet(observations), carry.unbind(), []
        for step in range(self.steps):
            begins = first[step, :, None]
            hidden, cell = hidden * ~begins, torch.where(begins, 0.0, cell)
            enter, keep, new, show = (inputs[step] + self.recurrent(hidden)).chunk(4, -1)
            cell = keep.sigmoid() * cell + enter.sigmoid() * new.tanh()
            hidden = show.sigmoid() * cell.tanh()
            outputs.append(hidden)
        loss = functional.huber_loss(self.outlet(torch.stack(outputs)).squeeze(-1), targets)
        self.optimizer.minimize(loss)
        return (loss,)
