agent:
  _target_: rltool.agents.SAC
  gamma: 0.99
  learning_rate: 0.001
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.0
  observe_as: null
  batch_size: 8
  learning_starts: 20
  updates_per_timestep: 1.0
  learn_step: null
  critic_head: scalar
  atoms: null
  value_range: null
  critic_learning_rate: null
  asymmetric_critic: null
  tau: 0.005
  temperature: 1.0
  learn_temperature: true
  target_entropy: null
  gsde_steps: null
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
  _target_: rltool.schedulers.Constant
seed: 0
device: auto
backend: eager
threads: 1
run_dir: null
resume: null
init_from: null
trust: false
tags: null
note: null
env:
  id: Pendulum-v1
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
  exclusive: false
  snapshots: true
  max_episode_steps: null
  action_masks: true
  action_bounds: null
  frame_stack: null
  clip_rewards: null
  terminal_on_life_loss: null
  step_timeout_s: null
eval_env: null
trainer:
  _target_: rltool.trainers.SequentialTrainer
  timesteps: 40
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
  headless: true
# signed: {"working_directory": "/tmp/project-2", "signature": "40532a7ac981f0e26f033af81a555ec835cb7c6d250ffd42155098e87e48f360"}
