"""Writes docs/api.md from the docstrings. `make docs` runs it."""

import inspect
import sys
from pathlib import Path

from docs.public import METHODS, NOT_BUILT, public_modules
from rltool.agents.base.learner import shipped
from rltool.settings import Settings

PAGE = Path(__file__).with_name("api.md")
OPENING = """\
<!-- Written by `make docs` from the code. Edit the docstrings, not this file. -->
# Python API

These are the public names, which later releases keep. [Python use](python.md) and
[Extending](extending.md) show them at work. A class also has the methods of its base."""
_FOR_USERS_FIRST = """agents envs policy policy.coopihc trainers rollouts runs models memories
    noises preprocessors schedulers optim functional backends cli"""


def render():
    modules = {module.__name__: module for module in public_modules()}
    order = ["rltool", *(f"rltool.{name}" for name in _FOR_USERS_FIRST.split())]
    parts = [OPENING]
    for module in sorted(modules.values(), key=lambda each: order.index(each.__name__)):
        parts += [f"## {module.__name__}", first_paragraph(module.__doc__), *entries(module)]
    return "\n\n".join(parts) + "\n"


def entries(module):
    things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    settings = [
        name for name, x in things.items() if inspect.isclass(x) and issubclass(x, Settings)
    ]
    for name, thing in things.items():
        if name not in settings:
            yield from entry(module, name, thing)
    if settings:
        names = ", ".join(f"`{name}`" for name in settings)
        yield f"[Settings](settings.md) lists the fields of {names}."


def entry(module, name, thing):
    yield f"### {name}"
    if name != thing.__name__:
        yield f"Another name for `{thing.__name__}`."
        return
    is_built = name not in NOT_BUILT and not inspect.isabstract(thing)
    usage = [f"`{call(name, thing)}`"] if is_built else []
    if inspect.isclass(thing) and (base := public_base(thing)):
        usage.append(f"{'derives' if is_built else 'It derives'} from `{base.__name__}`.")
    yield from filter(None, [" ".join(usage), description(thing)])
    owner = f"{module.__name__}.{name}".removeprefix("rltool.")
    if methods := METHODS.get(owner, "").split():
        yield "\n".join(method_line(getattr(thing, each), each) for each in methods)


def public_base(cls):
    public = {getattr(module, name) for module in public_modules() for name in module.__all__}
    return next((base for base in cls.__mro__[1:] if base in public), None)


def method_line(method, name):
    text = " ".join((inspect.getdoc(method) or "").split())
    return f"- `{call(name, method)}`{': ' * bool(text)}{text}"


def call(name, function):
    """Without annotations, which name private types."""
    parameters = [
        each.replace(annotation=each.empty, default=_Shown.of(each))
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


class _Shown(str):
    """A default that prints alike in every process."""

    __repr__ = str.__str__

    @classmethod
    def of(cls, parameter):
        value = parameter.default
        is_literal = value is None or isinstance(value, bool | int | float | str | tuple | dict)
        return value if is_literal or value is parameter.empty else cls("...")


def description(thing):
    """A shipped algorithm without a docstring is described at the top of its file."""
    own = inspect.cleandoc(thing.__doc__ or "")
    if own.startswith(f"{thing.__name__}("):  # as Python writes for a dataclass or a named tuple
        own = ""
    if not own and thing in set(shipped()):
        return first_paragraph(sys.modules[thing.__module__].__doc__)
    return own


def first_paragraph(text):
    return text.partition("\n\n")[0].strip()


if __name__ == "__main__":
    PAGE.write_text(render())
