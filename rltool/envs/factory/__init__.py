"""From the `env` section of a config to envs."""
