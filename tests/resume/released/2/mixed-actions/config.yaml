agent:
  _target_: rltool.agents.PPO
  gamma: 0.99
  learning_rate: 0.0003
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.0
  observe_as: null
  learn_step: 10
  gae_lambda: 0.95
  shared_network: null
  asymmetric_critic: null
  sequence_length: null
  initial_log_std: null
  bounded_mean: false
  gsde_steps: null
  mean_noise: 0.0
  epochs: 2
  batch_size: 10
  minibatches: null
  clip_range: 0.2
  final_clip_range: null
  value_clip_range: null
  value_weight: 0.5
  entropy_weight: null
  target_kl: null
  max_grad_norm: 0.5
  normalize_advantages: true
  critic_warmup: 0
model:
  _target_: rltool.models.MLP
  hidden:
  - 4
  activation: tanh
  norm: none
  residual_blocks: 0
  unit_weights: false
critic_model: null
memory:
  _target_: rltool.memories.RandomMemory
  memory_size: null
  n_step: 1
  priorities: null
  recency: 0.0
noise:
  _target_: null
preprocessor:
  observations:
    _target_: rltool.preprocessors.RunningStandardScaler
    clip: 5.0
    epsilon: 1.0e-08
  values:
    _target_: rltool.preprocessors.RunningStandardScaler
    clip: null
    epsilon: 1.0e-08
  rewards:
    _target_: rltool.preprocessors.RewardScaler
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
callbacks:
- _target_: /tmp/project-2/users_tasks.py:Tally
env:
  id: /tmp/project-2/users_tasks.py:Gearbox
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
  stagger_copies: true
  headless: true
# signed: {"working_directory": "/tmp/project-2", "signature": "693218b9c91d1b94ce199855c52ddd7713152adb5d5203653462389c8cc4eb56"}
