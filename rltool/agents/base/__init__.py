"""What the algorithms share: set-up, rollouts, replay, critics and saved state."""
