"""Logged episodes: reading them from Minari's folders and from tables, and writing them."""
