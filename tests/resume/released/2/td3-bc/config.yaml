agent:
  _target_: rltool.agents.TD3BC
  gamma: 0.99
  learning_rate: 0.001
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.0
  observe_as: null
  batch_size: 4
  critic_head: scalar
  atoms: null
  value_range: null
  critic_learning_rate: null
  tau: 0.005
  policy_delay_updates: 2
  target_noise:
    _target_: rltool.noises.GaussianNoise
    std: 0.2
    clip: 0.5
  value_weight: 2.5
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
# signed: {"working_directory": "/tmp/project-2", "signature": "d942d3c277eec71e15101fac5afa1da6b07da56ac8a2e99415e4bd5ce62334f8"}
