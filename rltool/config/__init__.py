"""From a command line and YAML files to plain, checked data. The only code that knows Hydra.

`arguments`, `catalog` and `vocabulary_cache` import neither Hydra nor torch, so commands that
compose nothing start quickly. `jobs` composes one run, and `sweeps` many.
"""
