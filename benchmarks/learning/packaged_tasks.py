"""Other people's envs, in a form that both rltool and Stable-Baselines3 take as it is."""

import gymnasium
from gymnasium.wrappers import FlattenObservation, RepeatAction


def Highway():
    return gymnasium.make("highway_env:highway-fast-v0", config={"vehicles_count": 8})


def _minigrid(name):
    from minigrid.wrappers import ImgObsWrapper

    return FlattenObservation(ImgObsWrapper(gymnasium.make(f"MiniGrid-{name}-v0")))


def MiniGridEmpty():
    return _minigrid("Empty-Random-6x6")


def MiniGridLavaGap():
    return _minigrid("LavaGapS5")


def MiniGridObstacles():
    return _minigrid("Dynamic-Obstacles-Random-5x5")


def HigherLower():
    return gymnasium.make("popgym:popgym-HigherLowerEasy-v0")


def _dm_control(domain, task):
    from dm_control import suite
    from shimmy import DmControlCompatibilityV0

    return RepeatAction(FlattenObservation(DmControlCompatibilityV0(suite.load(domain, task))), 4)


def BallInCup():
    return _dm_control("ball_in_cup", "catch")


def FingerSpin():
    return _dm_control("finger", "spin")


def PointMass():
    return _dm_control("point_mass", "easy")


def ReacherEasy():
    return _dm_control("reacher", "easy")


def WalkerStand():
    return _dm_control("walker", "stand")
