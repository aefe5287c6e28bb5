"""From a plain config to the objects of a run."""
