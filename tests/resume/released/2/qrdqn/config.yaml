agent:
  _target_: rltool.agents.QRDQN
  gamma: 0.99
  learning_rate: 0.001
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.0
  observe_as: null
  batch_size: 8
  learning_starts: 20
  updates_per_timestep: 0.25
  learn_step: null
  critic_head: quantile
  atoms: 3
  value_range: null
  target_interval: null
  tau: null
  double: false
  dueling: false
  noisy_layers: 0
  max_grad_norm: 10.0
model:
  _target_: rltool.models.MLP
  hidden:
  - 4
  activation: relu
  norm: none
  residual_blocks: 0
  unit_weights: false
critic_model: null
memory:
  _target_: rltool.memories.RandomMemory
  memory_size: 16
  n_step: 1
  priorities: null
  recency: 0.0
noise:
  _target_: rltool.noises.EpsilonGreedy
  initial_epsilon: 1.0
  final_epsilon: 0.05
  decay_timesteps: null
preprocessor:
  observations:
    _target_: rltool.preprocessors.RunningStandardScaler
    clip: 5.0
    epsilon: 1.0e-08
  values: null
  rewards: null
scheduler:
  _target_: rltool.schedulers.Settling
  hold: 0.5
seed: 0
device: auto
backend: eager
precision: float32
threads: 1
run_dir: null
resume: null
init_from: null
trust: false
tags: null
note: null
callbacks: []
env:
  id: CartPole-v1
  wrapper: auto
  num_envs: 2
  vectorization: auto
  processes: null
  kwargs: {}
  wrappers: []
  ignore_keys: []
  metrics: {}
  curriculum: null
  randomize: null
  opponent: null
  seat: null
  opponent_noise: null
  pool_size: null
  pool_interval: null
  latest_share: null
  exclusive: false
  compiled: true
  snapshots: true
  max_episode_steps: null
  action_repeat: null
  action_masks: true
  action_bounds: null
  frame_stack: null
  frame_size: null
  auto_fire: null
  clip_rewards: null
  terminal_on_life_loss: null
  step_timeout_s: null
eval_env: null
dataset: null
trainer:
  _target_: rltool.trainers.SequentialTrainer
  timesteps: 40
  updates: null
  log_interval: 0
  eval_interval: 0
  checkpoint_interval: 0
  keep_checkpoints: 2
  time_limit_s: null
  metric: return
  metric_goal: max
  check_metrics: true
  target_return: null
  patience_evals: null
  eval_episodes: 1
  eval_max_episode_steps: 5
  eval_video: false
  stagger_copies: null
  headless: true
# signed: {"working_directory": "/tmp/project-2", "signature": "c8e9c80baef4e34b49e9a8ad4b24d4f7acb0770e2ff637c406aa659aa40a4d82"}
