"""Changing the task that an env poses, by setting its attributes."""
