"""Checks the models that a user hands to an agent."""

from collections.abc import Mapping, Sequence
from typing import Any

from rltool.errors import UsageError
from rltool.models import Head, Model
from rltool.spaces import ActionCodec


def own_models(agent: str, roles: Sequence[str], models: Any) -> dict[str, Model]:
    """A `Model` for each role. A bare network leaves its head to the agent."""
    if models is None:
        return {}
    wanted = f"{agent} takes models={{{', '.join(f'{role!r}: ...' for role in roles)}}}"
    if not isinstance(models, Mapping):
        raise UsageError(f"{wanted}, not a {type(models).__name__}.")
    if missing := [role for role in roles if models.get(role) is None]:
        raise UsageError(f"{wanted}, and {missing[0]!r} is missing.")
    for key in models.keys() - set(roles):
        remark = ": it copies its targets itself" if str(key).startswith("target") else ""
        raise UsageError(f"{wanted}, and has no use for {key!r}{remark}.")
    return {
        role: models[role] if isinstance(models[role], Model) else Model(models[role])
        for role in roles
    }


def check_head(agent: str, role: str, head: Head, base: type[Head], actions: ActionCodec) -> None:
    if not head.actions.layout.fits(actions.layout):
        raise UsageError(
            f'models["{role}"] was made for actions of {head.actions.layout}, not {actions.layout}.'
        )
    if not isinstance(head, base):
        raise UsageError(
            f'models["{role}"] has a {type(head).__name__}, and {agent} needs a {base.__name__} '
            "there. Give the bare network, and the agent adds the right one."
        )
