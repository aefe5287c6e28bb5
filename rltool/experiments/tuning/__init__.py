"""A search for settings with Optuna, whose best trials are judged again on fresh seeds."""
