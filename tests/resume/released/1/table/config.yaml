agent:
  _target_: rltool.agents.QLearning
  gamma: 0.99
  learning_rate: 0.2
  learn_step: 1
model:
  _target_: rltool.models.Table
  initial_value: 1.0
memory:
  _target_: null
noise:
  _target_: rltool.noises.EpsilonGreedy
  initial_epsilon: 1.0
  final_epsilon: 0.05
  decay_timesteps: null
preprocessor:
  observations: null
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
  id: FrozenLake-v1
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
# signed: {"working_directory": "/tmp/project", "signature": "ab1b9f49682879313871b14a8331826efff3fa4241b50711381bb5698e8db06c"}
