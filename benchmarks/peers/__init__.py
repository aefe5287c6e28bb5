"""The other libraries' side of the benchmark. These modules run in the peers' venvs."""
