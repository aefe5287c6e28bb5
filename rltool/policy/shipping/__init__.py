"""A trained policy outside training: loading it, exporting it, and Stable-Baselines3 files."""
