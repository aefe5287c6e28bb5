"""Questions that take many runs to answer: `sweeping`, `tuning` and `comparing`."""
