"""Scoring a policy, during training or from a checkpoint."""
