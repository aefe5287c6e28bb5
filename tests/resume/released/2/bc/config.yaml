agent:
  _target_: rltool.agents.BC
  learning_rate: 0.001
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.0
  observe_as: null
  batch_size: 4
  sequence_length: null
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
  values: null
  rewards: null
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
env: {}
eval_env: null
dataset:
  path: /tmp/project-2/log.csv
  held_out: 0.1
  share: null
  columns:
    episode: week
    observation:
    - stock
    action: order
    reward: profit
    terminated: null
  action_space:
  - 0
  - 80
  observation_space: null
  decimal: point
  digest: 3fa1bc5f7c3010b703f3d508
trainer:
  _target_: rltool.trainers.SequentialTrainer
  updates: 40
  log_interval: 0
  eval_interval: null
  checkpoint_interval: 0
  keep_checkpoints: 2
  time_limit_s: null
  metric: held_out/loss
  metric_goal: min
  check_metrics: true
  target_return: null
  patience_evals: null
  eval_episodes: 10
  eval_max_episode_steps: null
  eval_video: false
  stagger_copies: null
  headless: true
# signed: {"working_directory": "/tmp/project-2", "signature": "3ae41ca9a905fe66f48797e013161064000b9708f5e2c2e91dc2e26642d84696"}
