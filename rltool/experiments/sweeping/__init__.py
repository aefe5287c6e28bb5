"""Running a sweep's jobs: one by one, side by side, or on a cluster.

Nothing here imports torch, so that workers can start before the main process has loaded it.
"""
