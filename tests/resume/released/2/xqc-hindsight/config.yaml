agent:
  _target_: rltool.agents.XQC
  gamma: 0.99
  learning_rate: 0.0015
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.0
  observe_as: null
  batch_size: 8
  learning_starts: 20
  updates_per_timestep: 1.0
  learn_step: null
  critic_head: categorical
  atoms: 5
  value_range:
  - -5.0
  - 5.0
  critic_learning_rate: null
  asymmetric_critic: null
  temperature: 0.01
  learn_temperature: true
  target_entropy: null
  gsde_steps: null
  policy_delay_updates: 2
  critic_warmup: 0
  tau: 0.02
model:
  _target_: rltool.models.MLP
  hidden:
  - 4
  activation: relu
  norm: batch
  residual_blocks: 0
  unit_weights: true
critic_model: null
memory:
  _target_: rltool.memories.HindsightMemory
  memory_size: 16
  n_step: 1
  priorities: null
  strategy: future
  share: 0.8
  extra_reward: refuse
  terminal_reward: null
  recency: 0.0
noise:
  _target_: null
preprocessor:
  observations:
    _target_: rltool.preprocessors.RunningStandardScaler
    clip: 5.0
    epsilon: 1.0e-08
  values: null
  rewards:
    _target_: rltool.preprocessors.BoundingRewardScaler
    largest_return: 4.0
scheduler:
  _target_: rltool.schedulers.Linear
  final_factor: 0.1
  timesteps: null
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
  id: /tmp/project-2/users_tasks.py:Slider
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
# signed: {"working_directory": "/tmp/project-2", "signature": "e5280985df1f4ed2236786a00f3a060e78e2b8aad8b31d0ce75e8badc93921fe"}
