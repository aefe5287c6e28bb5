"""The sections of docs/results.md."""
