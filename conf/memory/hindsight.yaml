# For envs with goals: replays steps as if what was achieved later had been the goal
_target_: rltool.memories.HindsightMemory
