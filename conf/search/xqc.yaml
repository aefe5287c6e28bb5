# Replay, the pace of the targets, and the steps in a return
defaults: [shared/actor_critic]
memory.n_step: [1, 2, 3]
