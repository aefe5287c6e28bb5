agent:
  _target_: rltool.agents.TD3
  gamma: 0.99
  learning_rate: 0.001
  batch_size: 8
  learning_starts: 20
  updates_per_timestep: 1.0
  learn_step: null
  critic_learning_rate: null
  tau: 0.005
  policy_delay_updates: 2
  target_noise:
    _target_: rltool.noises.GaussianNoise
    std: 0.2
    clip: 0.5
model:
  _target_: rltool.models.MLP
  hidden:
  - 4
  activation: relu
memory:
  _target_: rltool.memories.RandomMemory
  memory_size: 16
  n_step: 3
  priorities: null
noise:
  _target_: rltool.noises.GaussianNoise
  mean: 0.0
  std: 0.1
  clip: null
  final_scale: 1.0
  decay_timesteps: null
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
env:
  id: Pendulum-v1
  wrapper: auto
  num_envs: 2
  vectorization: auto
  processes: null
  kwargs: {}
  wrappers: []
  max_episode_steps: null
  action_masks: true
  action_bounds: null
  frame_stack: null
  clip_rewards: null
  terminal_on_life_loss: null
  step_timeout_s: null
trainer:
  _target_: rltool.trainers.SequentialTrainer
  timesteps: 40
  log_interval: 0
  eval_interval: 0
  checkpoint_interval: 0
  keep_checkpoints: 2
  time_limit_s: null
  target_return: null
  patience_evals: null
  eval_episodes: 1
  eval_max_episode_steps: 5
  eval_video: false
  headless: true
# signed: {"working_directory": "/tmp/project", "signature": "28c2c1b15060f8728ba3546565b3042bc789fc88b5e7593f11c62822245f98a6"}
