"""Plays envs with no policy, to try them out."""
