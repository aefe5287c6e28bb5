"""Plays an env at random, and finds what would spoil training."""

# ruff: noqa: F401
from rltool.trainers.checkup.findings import Finding
from rltool.trainers.checkup.report import Report, check_env
