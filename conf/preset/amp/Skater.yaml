# @package _global_
# Style alone, for examples/amp_circle.py
agent:
  task_weight: 0
  style_weight: 1
