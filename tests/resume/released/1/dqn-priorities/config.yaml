agent:
  _target_: rltool.agents.DQN
  gamma: 0.99
  learning_rate: 0.001
  batch_size: 8
  learning_starts: 20
  updates_per_timestep: 0.25
  learn_step: null
  target_interval: null
  tau: null
  double: false
  dueling: false
  max_grad_norm: 10.0
model:
  _target_: rltool.models.MLP
  hidden:
  - 4
  activation: relu
memory:
  _target_: rltool.memories.RandomMemory
  memory_size: 16
  n_step: 1
  priorities:
    alpha: 0.6
    beta: 0.4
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
  id: CartPole-v1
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
# signed: {"working_directory": "/tmp/project", "signature": "8bee2179dd80f8fb5d81ca6f117dd9019816bd18e384c2fe59dbe0efd70e6859"}
