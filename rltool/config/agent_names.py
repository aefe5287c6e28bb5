"""The names under which an agent's presets and its search space are looked for."""

from collections.abc import Iterator

from rltool.config.catalog import Catalog
from rltool.storage import locate
from rltool.storage.documents import read_handwritten_yaml
from rltool.storage.imports import with_absolute_file


def agent_names(option: str | None, target: str, catalog: Catalog) -> list[str]:
    """From the most particular: the name typed as `agent=`, the user's classes, the shipped one.

    `target` is the run's `agent._target_`, which may have replaced the class of that `option`.
    """
    file = catalog.find(f"agent/{option}")
    options_class = read_handwritten_yaml(file).get("_target_") if file else None
    is_options_class = options_class is None or (
        with_absolute_file(str(options_class)) == with_absolute_file(target)
    )
    names = [option] if option and is_options_class else []
    if names and catalog.is_packaged(f"agent/{option}"):
        return names
    return [*names, *_names_of_classes(target)]


def _names_of_classes(target: str) -> Iterator[str]:
    """Up to the nearest shipped algorithm, since what suits DQN need not suit DDQN."""
    from rltool.agents.base.learner import Learner  # imports torch

    shipped = Catalog().options("agent")
    for ancestor in getattr(locate(target), "__mro__", ()):
        if not issubclass(ancestor, Learner):
            continue
        name = ancestor.command_name()
        if ancestor.__module__.startswith("rltool."):
            if name in shipped:
                yield name
                return
        elif name not in shipped:  # a user's own SAC, written anew, is not the one that was tuned
            yield from (ancestor.__name__, name)
