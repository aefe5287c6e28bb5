agent:
  _target_: rltool.agents.PPO
  gamma: 0.99
  learning_rate: 0.0003
  learn_step: 10
  gae_lambda: 0.95
  shared_network: null
  asymmetric_critic: null
  sequence_length: null
  initial_log_std: 0.0
  gsde_steps: null
  epochs: 2
  batch_size: 10
  clip_range: 0.2
  value_clip_range: null
  value_weight: 0.5
  entropy_weight: 0.0
  target_kl: null
  max_grad_norm: 0.5
  normalize_advantages: true
  mean_noise: 0.0
model:
  _target_: rltool.models.MLP
  hidden:
  - 1
  activation: tanh
memory:
  _target_: rltool.memories.RandomMemory
  memory_size: null
  n_step: 1
  priorities: null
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
  id: ALE/Breakout-v5
  wrapper: auto
  num_envs: 2
  vectorization: auto
  processes: null
  kwargs:
    img_height: 12
    img_width: 6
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
# signed: {"working_directory": "/tmp/tmp.NAm2essHOf", "signature": "562e16169b1186422c5edabf47e0abac99d558564b750309edb46684f0055eac"}
