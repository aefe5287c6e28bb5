"""Games of several players, as envs of one agent whose opponents are played inside the step."""
