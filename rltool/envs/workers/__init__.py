"""Copies of an env in other processes."""
