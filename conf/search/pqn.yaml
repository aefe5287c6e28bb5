# The rollout, how far its returns reach, and exploration
defaults: [shared/base]
agent.q_lambda: [0.3, 0.65, 0.8, 0.95]
agent.learn_step: [16, 32, 64, 128]
agent.epochs: int(1, 8)
noise.final_epsilon: uniform(0.01, 0.2)
