"""`rltool list`."""

from argparse import Namespace

from rltool.cli.output import print_table, say
from rltool.config.catalog import FOLDERS, Catalog, description, glance_at
from rltool.errors import UsageError, suggest

_REMARKS = {
    "env": "also any Gymnasium id, my_env.py:MyEnv or my.package:Thing-v0",
    "critic_model": "by default the critics are built like model, as with critic_model=none",
    "preset": "each loads by itself for its agent and env, unless preset=none",
    "search": "spaces for rltool tune, which takes the agent's own by default",
}


def run(arguments: Namespace) -> int:
    for group in arguments.words:
        if group not in FOLDERS:
            raise UsageError(f"There is no group {group!r}. {suggest(group, FOLDERS)}")
    catalog = Catalog(arguments.config_dirs)
    for index, group in enumerate(arguments.words or FOLDERS):
        if index:
            say()
        say((f"{group}=", "bold"), (f"  ({_REMARKS[group]})" if group in _REMARKS else "", "dim"))
        options = catalog.options(group).items()
        print_table([(name, description(glance_at(file))) for name, file in options] or [["none"]])
    return 0
