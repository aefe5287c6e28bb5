"""From run directories to tables and plots. It imports no torch, and runs nothing of the runs'."""
