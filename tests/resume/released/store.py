"""Stores the tiny runs of a release, each with what it did, for test_released.py.

With that release installed, and from a scratch folder, run: python store.py OUTPUT [NAME ...]
OUTPUT is the folder that has the format's number as its name.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

import rltool
from rltool.cli import main

STORED_STEPS, RESUMED_STEPS = 40, 60
_EVERY_RUN = (
    "preset=none backend=eager threads=1 env.num_envs=2 "
    "trainer.eval_episodes=1 trainer.eval_max_episode_steps=5 trainer.eval_interval=0 "
    "trainer.log_interval=0 trainer.checkpoint_interval=0"
)
_PPO = "agent.learn_step=10 agent.epochs=2 agent.batch_size=10"
_REPLAY = "agent.learning_starts=20 agent.batch_size=8 model.hidden=[4]"
_OF_FORMAT_1 = {
    "sac": f"agent=sac env=Pendulum-v1 {_REPLAY} memory.memory_size=16",
    "td3-n-step": f"agent=td3 env=Pendulum-v1 {_REPLAY} memory=n_step memory.memory_size=16",
    "dqn-priorities": f"agent=dqn {_REPLAY} memory=prioritized memory.memory_size=16",
    "dqn-frames": f"agent=dqn {_REPLAY} memory=frames memory.max_size=32",
    "dqn-many-states": f"agent=dqn env=users_envs.py:Rooms {_REPLAY} model.hidden=[2]",
    "ppo-lstm": f"agent=ppo {_PPO} model=lstm model.size=3 model.hidden=[]",
    "cnn-floats": f"agent=ppo env=users_envs.py:Prices {_PPO}",
    "cnn-bytes": f"agent=ppo env=users_envs.py:Tiles {_PPO}",
    "mlp-grid": "agent=a2c env=users_envs.py:Prices agent.learn_step=5 model=mlp model.hidden=[4]",
    "atari": f"env=ALE/Breakout-v5 env.kwargs.img_height=12 env.kwargs.img_width=6 {_PPO} "
    "model=mlp model.hidden=[1]",
    "table": "agent=q_learning env=FrozenLake-v1 model.initial_value=1.0",
    "team": f"agent=mappo env=mpe2/simple_speaker_listener_v4 {_PPO} model.hidden=[4]",
    "team-snapshot": f"agent=mappo env=users_team.py:Relay {_PPO} model.hidden=[4]",
    "dm-control": f"env=dm_control/cartpole-swingup-v0 env.num_envs=1 {_PPO} model.hidden=[4]",
    "own-env": f"agent=ppo env=users_envs.py:Shop env.kwargs.price=3 {_PPO} model.hidden=[4]",
    "amp": "agent=amp env=amp_circle.py:Skater agent.discriminator_hidden=[2] agent.replay_size=40 "
    f"agent.discriminator_batch_size=4 agent.discriminator_updates=2 {_PPO} model.hidden=[4]",
}
_TASKS, _CRITICS = "env=users_tasks.py", f"{_REPLAY} memory.memory_size=16"
_LOG = (
    "dataset=log.csv dataset.action_space=[0,80] agent.batch_size=4 model.hidden=[4] "
    "dataset.columns={episode:week,observation:[stock],action:order,reward:profit,terminated:null}"
)
_ADDED_IN_FORMAT_2 = {
    "xqc-hindsight": f"agent=xqc {_TASKS}:Slider memory=hindsight {_CRITICS} agent.atoms=5",
    "tqc": f"agent=tqc env=Pendulum-v1 {_CRITICS} agent.atoms=5",
    "crossq": f"agent=crossq env=Pendulum-v1 {_CRITICS} critic_model.hidden=[4]",
    "rainbow": f"agent=rainbow {_CRITICS} agent.atoms=5",
    "qrdqn": f"agent=qrdqn {_CRITICS} agent.atoms=3",
    "pqn-images": f"agent=pqn {_TASKS}:Camera {_PPO} model.architecture=[[2,4,4]] "
    "model.image_units=4",
    "lookup": f"agent=ppo env=users_envs.py:Rooms {_PPO} model.hidden=[2]",
    "mixed-actions": f"agent=ppo {_TASKS}:Gearbox {_PPO} model.hidden=[4] "
    "callbacks=[users_tasks.py:Tally]",
    "curriculum": f"agent=a2c {_TASKS}:Slider agent.learn_step=5 model.hidden=[4] "
    "env.curriculum={reach:{start:1,end:3,timesteps:50}} env.randomize={grip:[0.5,1.0]} "
    "eval_env.max_episode_steps=4 trainer.metric=is_success",
    "self-play": f"agent=ppo env=pettingzoo/classic/tictactoe_v3 {_PPO} model=mlp model.hidden=[4] "
    "env.pool_size=2 env.pool_interval=20",
    "compiled": f"agent=ppo env=compiled/CartPole-v1 {_PPO} model.hidden=[4]",
    "bc": f"agent=bc {_LOG}",
    "iql": f"agent=iql {_LOG}",
    "td3-bc": f"agent=td3_bc {_LOG}",
}
RUNS = _OF_FORMAT_1 | _ADDED_IN_FORMAT_2
NAMES = {1: [*_OF_FORMAT_1], 2: ["own-env", "sac", *_ADDED_IN_FORMAT_2]}  # by format version

STUDY = (
    "tune agent=ppo preset=none backend=eager threads=1 env.num_envs=2 trainer.timesteps=20 "
    "agent.learn_step=10 model.hidden=[2] trainer.eval_episodes=1 trainer.eval_max_episode_steps=5 "
    "trainer.eval_interval=0 trials=1 seeds=1 finalists=1 final_seeds=1 study=study search=none "
    "search.agent.gamma=[0.9,0.8]"
)
_NEED_AN_ENV = ("env.", "trainer.eval_")
_LEFT_OUT = ("events.*", "provenance.json", ".lock*", "best.*", "saved_code")


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return np.asarray(value).tolist()


def weight_sums(run):
    """For each tensor of the last checkpoint, the sum of its sizes."""
    tensors = load_file(Path(run, "checkpoints", "last.safetensors"))
    return {name: float(np.abs(tensor.astype(float)).sum()) for name, tensor in tensors.items()}


def _draw(space, seed):
    if isinstance(space, dict):  # a team's
        return {name: _draw(own, seed) for name, own in space.items()}
    space.seed(seed)
    return space.sample()


def has_env(name):
    return "dataset=" not in RUNS[name]


def budget(name, count):
    return f"trainer.{'timesteps' if has_env(name) else 'updates'}={count}"


def command_of(name):
    shared = [
        word for word in _EVERY_RUN.split() if has_env(name) or not word.startswith(_NEED_AN_ENV)
    ]
    return ["train", *shared, budget(name, STORED_STEPS), *RUNS[name].split(), f"run_dir={name}"]


def store(name, output):
    assert main(command_of(name)) == 0
    policy = rltool.load_policy(name)
    observations = [_draw(policy.observation_space, seed) for seed in range(12)]
    shutil.copytree(name, output / name, ignore=shutil.ignore_patterns(*_LEFT_OUT))
    assert main(["train", f"resume={name}", budget(name, RESUMED_STEPS)]) == 0
    expected = {
        "observations": [plain(each) for each in observations],
        "actions": [plain(policy.sample(each)) for each in observations],
        "resumed": weight_sums(name),
    }
    (output / name / "expected.json").write_text(json.dumps(expected) + "\n")


def store_study(output):
    assert main(STUDY.split()) == 0
    left_out = shutil.ignore_patterns(*_LEFT_OUT, "checkpoints")
    shutil.copytree("study", output / "study", ignore=left_out)


def copy_users_files():
    here = Path(__file__).parent
    for name in ("users_envs.py", "users_team.py", "users_tasks.py", "log.csv"):
        shutil.copy(here / name, ".")
    shutil.copy(here.parents[2] / "examples" / "amp_circle.py", ".")


if __name__ == "__main__":
    copy_users_files()
    for each in sys.argv[2:] or NAMES[int(Path(sys.argv[1]).name)]:
        store(each, Path(sys.argv[1]))
    if not sys.argv[2:]:
        store_study(Path(sys.argv[1]))
