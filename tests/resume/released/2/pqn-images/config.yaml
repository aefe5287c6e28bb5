agent:
  _target_: rltool.agents.PQN
  gamma: 0.99
  learning_rate: 0.0005
  betas:
  - 0.9
  - 0.99
  weight_decay: 0.0
  observe_as: null
  learn_step: 10
  q_lambda: 0.65
  epochs: 2
  batch_size: 10
  dueling: false
  max_grad_norm: 10.0
  sequence_length: null
model:
  _target_: rltool.models.CNN
  architecture:
  - - 2
    - 4
    - 4
  hidden: null
  activation: relu
  norm: none
  residual_blocks: 0
  unit_weights: false
  image_units: 4
  image_norm: all
  motion_frames: 1
  centred_filters: false
critic_model: null
memory:
  _target_: rltool.memories.RandomMemory
  memory_size: null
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
  rewards:
    _target_: rltool.preprocessors.RewardScaler
scheduler:
  _target_: rltool.schedulers.Constant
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
  id: /tmp/project-2/users_tasks.py:Camera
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
# signed: {"working_directory": "/tmp/project-2", "signature": "09d8dc289420ee1760fc16bb077ee001f4141ce516379c421fd4afd9e4c33777"}
