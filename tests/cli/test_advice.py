"""Provokes each message that suggests a setting or a command, and does what it says.

A row has a command, a phrase of its message, and the ways out. A way changes the command:

    key=value   sets that key, which the message must name
    key=?       tries each value that the message offers for the key, of which there must be one
    key=*       the same, where it may offer none
    +word       adds what the message says in other words
    -key        leaves the key out

`&&` follows a command that prepares the row, and `{1}` is one more than the message's last number.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

TINY = "env=odd.py:Any preset=none backend=eager trainer.timesteps=16 trainer.eval_episodes=1"
TRAIN = f"train {TINY} trainer.eval_max_episode_steps=5"
TUNE = f"tune {TINY} trials=1 seeds=1 finalists=1 final_seeds=1 workers=1 study=study"
RUN = f"{TRAIN} run_dir=run &&"
EVAL = f"{RUN} eval checkpoint=run episodes=1"
STEERS, TEAM = "env.kwargs.does=numbers", f"{TRAIN} env=odd.py:Pair agent=ippo"
DQN, SAC = f"{TRAIN} agent=dqn", f"{TRAIN} agent=sac {STEERS}"
SEVERAL = "train experiment=sac-td3-ddpg backend=eager trainer.timesteps=6 trainer.eval_episodes=1"
SEVERAL += " env.max_episode_steps=3"

AGENTS = [
    (f"{TRAIN} agent=sac env.kwargs.sees=choice", "would fit", "agent=?"),
    (f"{DQN} env.kwargs.does=unbounded", "would fit", "agent=?"),
    (f"{TEAM} agent=ppo", "would fit", "agent=?"),
    (f"{TRAIN} agent=ippo", "IPPO", "agent=?"),
    (f"{DQN} scheduler=kl_adaptive", "KL divergence", "agent=?", "+scheduler=linear"),
    (f"{DQN} model=lstm", "cannot be recurrent", "agent=?", "-model memory=?"),
    (f"{DQN} noise=gaussian", "does not fit", "noise=?"),
    (f"{SAC} agent=td3 noise=epsilon_greedy", "does not fit", "noise=?"),
    (
        f"{DQN} agent.tau=0.1 agent.target_interval=5",
        "Set one of them to null",
        "agent.tau=null",
        "agent.target_interval=null",
    ),
    (f"{SAC} env.kwargs.does=unbounded", "lacks them", "env.action_bounds=[-1,1]", "agent=?"),
    (f"{TRAIN} memory.memory_size=7 agent.learn_step=4", "alone", "-memory.memory_size"),
    (f"{TRAIN} agent.asymmetric_critic=true", "Leave it out", "-agent.asymmetric_critic"),
    (
        f"{TRAIN} env.kwargs.sees=privileged agent.shared_network=true",
        "cannot share",
        "agent.asymmetric_critic=?",
        "-agent.shared_network",
    ),
    (f"{TRAIN} agent.sequence_length=2", "recurrent model", "model=?"),
    (
        f"{TRAIN} agent=trpo agent.sequence_length=2",
        "recurrent model",
        "model=*",
        "-agent.sequence_length",
    ),
    (f"{TRAIN} memory=prioritized", "do not apply", "-memory", "+agent=dqn"),
    (f"{TRAIN} memory=n_step {STEERS}", "do not apply", "agent=*", "+agent=sac"),
    (
        f"{TRAIN} agent.learn_step=1e12 trainer.timesteps=1e13",
        "would take",
        "agent.learn_step=4 +trainer.timesteps=16",
    ),
    (
        f"{DQN} memory.memory_size=1e12 trainer.timesteps=1e13",
        "would take",
        "memory.memory_size=9 +trainer.timesteps=16",
    ),
    (f"{TRAIN} env.kwargs.sees=vast", "The limit is", "agent.observe_as=?"),
    (
        f"{SAC} agent.target_entropy=-1 agent.learn_temperature=false",
        "needs",
        "agent.learn_temperature=?",
    ),
    (f"{TRAIN} agent=sarsa env.kwargs.sees=choice model=mlp", "network", "model=?", "agent=?"),
    (f"{DQN} preprocessor.values=rltool.preprocessors.RewardScaler", "out", "-preprocessor.values"),
    (f"{DQN} memory=frames env.kwargs.sees=parts", "one array", "-memory"),
    (f"{DQN} memory=frames memory.max_size=1 env.num_envs=2", "at least", "memory.max_size=2"),
    (f"{TRAIN} model=cnn", "needs an image", "model=mlp"),
    (f"{TRAIN} model=cnn env.kwargs.sees=parts", "needs an image", "agent.observe_as=?"),
    (f"{TRAIN} agent.observe_as=lookup", "Choose from: numbers", "agent.observe_as=numbers"),
    (
        f"{TRAIN} env.kwargs.sees=image model.architecture=nature",
        "pixels a side",
        "model.architecture=?",
    ),
    (f"{TRAIN} backend=cuda_graph device=cpu", "cannot run", "backend=?"),
    (f"{TRAIN} device=cuda:99", "CUDA device", "device=cpu"),
]

ENVS = [
    (f"{TRAIN} env=odd.py", "Name the env", "env=odd.py:Any"),
    (f"{TRAIN} env=Acrobot-v1 env.vectorization=native", "no vector form", "env.vectorization=?"),
    (f"{TRAIN} env.vectorization=native", "not a vector env", "env.vectorization=?"),
    (
        f"{TRAIN} env=CartPole-v1 env.kwargs.max_episode_steps=3",
        "not env.kwargs",
        "-env.kwargs.max_episode_steps env.max_episode_steps=3",
    ),
    (f"{TRAIN} env=odd.py:three env.num_envs=2", "vector env already", "env.num_envs=?"),
    (f"{TRAIN} env=odd.py:three env.vectorization=async", "Leave it out", "-env.vectorization"),
    (
        f"{TRAIN} env.vectorization=sync env.processes=1",
        "one of them",
        "-env.vectorization",
        "-env.processes",
    ),
    (f"{TRAIN} env.num_envs=1 env.processes=2", "Raise", "env.num_envs=2"),
    (
        f"{DQN} env.frame_stack=2",
        "for Atari",
        "-env.frame_stack memory=?",
    ),
    (
        f"{TRAIN} env.frame_stack=2",
        "FrameStackObservation",
        "-env.frame_stack +env.wrappers=[{_target_:FrameStackObservation,stack_size:2}]",
    ),
    (
        f"{TRAIN} env.wrappers=[FrameStackObservation]",
        "in the list",
        "env.wrappers=[{_target_:FrameStackObservation,stack_size:2}]",
    ),
    (f"{TRAIN} env.wrappers=[TimeLimit]", "Leave", "-env.wrappers env.max_episode_steps=2"),
    (
        f"{TRAIN} env=CartPole-v1 env.vectorization=native env.wrappers=[FlattenObservation]",
        "wraps single envs",
        "env.vectorization=?",
    ),
    (
        f"{TRAIN} env=CartPole-v1 env.wrappers=[gymnasium.wrappers.vector.FlattenObservation]",
        "wraps vector envs",
        "env.vectorization=?",
    ),
    (
        f"{TRAIN} env.wrappers=[gymnasium.wrappers.vector.FlattenObservation]",
        "wraps vector envs",
        "env.vectorization=*",
        "+env.wrappers=[FlattenObservation]",
    ),
    (
        f"{TRAIN} env=odd.py:three env.wrappers=[FlattenObservation]",
        "wraps single envs",
        "env.vectorization=*",
        "+env.wrappers=[gymnasium.wrappers.vector.FlattenObservation]",
    ),
    (f"{TEAM} env.max_episode_steps=2", "Leave it out", "-env.max_episode_steps"),
    (f"{TRAIN} {STEERS} env.action_bounds=[-1,1]", "Leave", "-env.action_bounds"),
    (f"{TRAIN} env.terminal_on_life_loss=true", "lives", "-env.terminal_on_life_loss"),
    (f"{TRAIN} env.kwargs.mask=[0,0]", "allows an action", "env.action_masks=?"),
    (f"{TRAIN} env.kwargs.sees=worded", "ignore_keys", "env.ignore_keys=?"),
    (f"{TRAIN} env=odd.py:OnlyOne env.num_envs=2", "second copy", "env.num_envs=1 env.exclusive=?"),
    (f"{TRAIN} env.exclusive=true env.num_envs=2", "one copy", "env.num_envs=?"),
    (f"{TRAIN} env.exclusive=true env.vectorization=async", "cannot apply", "env.vectorization=?"),
    (f"{TRAIN} env.exclusive=true env.processes=2", "cannot apply", "env.processes=?"),
    (f"{TRAIN} env.ignore_keys=[left]", "no keys", "env.ignore_keys=?"),
    (f"{TRAIN} env.wrapper=pettingzoo", "seems to be gymnasium", "+env.wrapper=gymnasium"),
]

RUNS = [
    (f"{TRAIN} resume=auto", "looks for the run", "run_dir=run"),
    (
        f"{RUN} {TRAIN} run_dir=run",
        "holds another run",
        "-run_dir resume=?",
        "run_dir=other",
        "-run_dir",
    ),
    (f"{RUN} train resume=run run_dir=other", "leave run_dir out", "-run_dir"),
    (f"{RUN} train resume=run config=run/config.yaml", "Leave out", "-config"),
    (f"{RUN} train resume=run seed=1", "other settings", "-resume run_dir=other init_from=run"),
    (f"{RUN} train resume=run trainer.eval_episodes=2", "is finished", "trainer.timesteps={1}"),
    (
        f"{RUN} train resume=run/checkpoints/last.safetensors",
        "There is no run",
        "-resume init_from=run/checkpoints/last.safetensors",
    ),
    (f"{RUN} {TRAIN} run_dir=run resume=auto seed=1", "other settings", "run_dir=other"),
    (f"{TRAIN} trust=true", "Leave it out", "-trust"),
    (f"{TRAIN} trainer.eval_interval=0 trainer.target_return=1", "Leave", "-trainer.target_return"),
    (
        f"{TRAIN} trainer._target_=rltool.trainers.StepTrainer",
        "your own",
        "-trainer._target_ trainer=?",
    ),
    (f"{SEVERAL} agent.gamma=0.9", "Set it for one", "-agent.gamma +agents.sac.agent.gamma=0.9"),
    (f"{SEVERAL} env=odd.py:Pair -env.max_episode_steps", "Scopes", "-experiment agent=?"),
    (
        f"{TRAIN} preprocessor=rltool.preprocessors.RunningStandardScaler",
        "class of your own",
        "-preprocessor preprocessor.observations._target_=?",
    ),
    (f"{TRAIN} model=rltool.models.MLP", "class of your own", "-model model._target_=?"),
    (f"{TRAIN} model.hidden=4,4", "model.hidden=[4,4]", "model.hidden=[4,4]"),
    (f"{TRAIN} seed=1,2", "Add -m", "+-m"),
    (f"{TRAIN} agent=[ppo,a2c]", "takes one name", "+-m agent=ppo,a2c"),
]

OTHER_COMMANDS = [
    (f"{RUN} eval run episodes=1", "Name the setting", "-run checkpoint=?"),
    (f"{EVAL} env.num_envs=2", "Leave out", "-env.num_envs"),
    (f"{EVAL} video_episodes=1", "needs a file", "video=?"),
    (f"{EVAL} video=a.gif video_episodes=2", "or more", "episodes=2"),
    (f"{EVAL} video=a.gif render=true", "Leave out", "-render"),
    (
        f"{TRAIN} {STEERS} run_dir=run && eval checkpoint=run episodes=1 env.kwargs.does=wider",
        "RescaleAction",
        "env.wrappers=[{_target_:RescaleAction,min_action:-1,max_action:1}]",
    ),
    (f"{TEAM} run_dir=run && export checkpoint=run output=policy.pt2", "team", "agent=left"),
    (f"{TUNE} env.exclusive=true workers=2", "Leave workers out", "-workers"),
    (f"{TUNE} search=none", "nothing to search", "search.agent.learning_rate=?"),
    (
        f"{TUNE} search=none agent.gamma=0.9,0.99",
        "search.KEY=[A,B]",
        "-agent.gamma +search.agent.gamma=[0.9,0.99]",
    ),
]


@pytest.fixture(autouse=True)
def users_envs(users_folder):
    shutil.copy(Path(__file__).with_name("advised_envs.py"), "odd.py")


def key_of(word):
    return word.partition("=")[0]


def changed(words, changes):
    """A later word takes the place of an earlier one with its key."""
    words = list(words)
    for change in changes:
        is_removal = change.startswith("-") and change != "-m"
        word = change[1:] if is_removal or change.startswith("+") else change
        words = [each for each in words if key_of(each) != key_of(word)]
        words += [] if is_removal else [word]
    return words


def offered(key, message):
    """The values in `key=a`, in `key=a, b or c.` and in a list of the agents that would fit."""
    if key == "agent" and (fitting := re.search(r"would fit: (.*)\.", message)):
        return fitting[1].split(", ")
    pattern = rf"(?<![\w.]){re.escape(key)}=(\S*[\w\])])((?:(?:, | or )\w+)*(?=[.;]))?"
    return [
        value
        for first, others in re.findall(pattern, message)
        for value in [first, *re.findall(r"(?:, | or )(\w+)", others)]
    ]


def commands_for(way, words, message):
    number = int((re.findall(r"\d+", message) or [0])[-1])
    changes = re.sub(r"\{(\d+)\}", lambda match: str(number + int(match[1])), way).split()
    for change in changes:
        assert change[0] in "+-" or change.endswith("*") or key_of(change) in message
    key, _, value = changes[-1].partition("=")
    if value not in ("?", "*"):
        return [changed(words, changes)]
    commands = [changed(words, [*changes[:-1], f"{key}={each}"]) for each in offered(key, message)]
    commands = [
        each for each in commands if sorted(each) != sorted(words)
    ]  # it quotes what was typed
    assert commands or value == "*"
    return commands


def name_of(row):
    return row[0].replace(TRAIN, "train").replace(TINY, "")


@pytest.mark.parametrize("row", [*AGENTS, *ENVS, *RUNS, *OTHER_COMMANDS], ids=name_of)
def test_the_advice_works(rltool, row):
    typed, phrase, *ways = row
    *preparation, words = (changed([], shlex.split(each)) for each in typed.split("&&"))
    for each in preparation:
        assert rltool(*each).status == 0
    refusal = rltool(*words)
    refusal.assert_refused(phrase)
    for way in ways:
        for command in commands_for(way, words, refusal.err):
            result = rltool(*command)
            assert result.status == 0, f"{refusal.err}led to {shlex.join(command)}\n{result.err}"


@pytest.mark.parametrize(
    "words",
    [
        "env=odd.py:Any env.kwargs.length=-1",
        "env=odd.py:three env.kwargs.length=-1",
        "env=odd.py:Pair env.kwargs.length=-1",
        "env=odd.py:OnlyOne",
        "env=odd.py:OldReset",
    ],
)
def test_the_command_that_check_suggests_trains(rltool, words):
    checked = rltool("check", *words.split(), "steps=20", "env.snapshots=false")
    assert "warning: " in checked.out
    _, *command = shlex.split(checked.out.splitlines()[-1])
    assert rltool(*changed(TRAIN.split(), command[1:])).status == 0


def test_the_scaling_that_check_speaks_of_takes_place(rltool):
    env = "env=odd.py:Any", "env.kwargs.pay=1e4"
    note = rltool("check", *env, "steps=20", "env.snapshots=false").out
    (value,) = offered("preprocessor.rewards", note)

    def scaled(*words):
        return rltool(*changed(TRAIN.split(), [*env, *words])).part("preprocessor")

    assert "rewards" in scaled("agent=ppo")
    assert scaled("agent=dqn") == "scales observations"
    assert "rewards" in scaled("agent=dqn", f"preprocessor.rewards={value}")
