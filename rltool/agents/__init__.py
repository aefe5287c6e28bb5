"""The algorithms, one to a file, and the bases on which users build their own."""

from rltool.agents.a2c import A2C
from rltool.agents.amp import AMP
from rltool.agents.base.agent import Agent
from rltool.agents.base.assembly import AgentSettings
from rltool.agents.base.critics import Critics
from rltool.agents.base.off_policy import OffPolicyAgent, OffPolicySettings
from rltool.agents.base.on_policy import OnPolicyAgent, OnPolicySettings
from rltool.agents.base.replay_actor_critic import ReplayActorCritic, ReplayActorCriticSettings
from rltool.agents.base.rollout import RolloutAgent
from rltool.agents.base.samples import Samples
from rltool.agents.base.transitions import Transitions
from rltool.agents.bc import BC
from rltool.agents.cem import CEM
from rltool.agents.crossq import CrossQ
from rltool.agents.dqn import DDQN, DQN
from rltool.agents.iql import IQL
from rltool.agents.ppo import PPO
from rltool.agents.pqn import PQN
from rltool.agents.qrdqn import QRDQN
from rltool.agents.rainbow import Rainbow
from rltool.agents.rpo import RPO
from rltool.agents.sac import SAC
from rltool.agents.tabular import SARSA, QLearning
from rltool.agents.td3 import DDPG, TD3
from rltool.agents.td3_bc import TD3BC
from rltool.agents.teams import IPPO, MAPPO
from rltool.agents.tqc import TQC
from rltool.agents.trpo import TRPO
from rltool.agents.xqc import XQC

__all__ = [
    "A2C",
    "AMP",
    "BC",
    "CEM",
    "DDPG",
    "DDQN",
    "DQN",
    "IPPO",
    "IQL",
    "MAPPO",
    "PPO",
    "PQN",
    "QRDQN",
    "RPO",
    "SAC",
    "SARSA",
    "TD3",
    "TD3BC",
    "TQC",
    "TRPO",
    "XQC",
    "Agent",
    "AgentSettings",
    "Critics",
    "CrossQ",
    "OffPolicyAgent",
    "OffPolicySettings",
    "OnPolicyAgent",
    "OnPolicySettings",
    "QLearning",
    "Rainbow",
    "ReplayActorCritic",
    "ReplayActorCriticSettings",
    "RolloutAgent",
    "Samples",
    "Transitions",
]
