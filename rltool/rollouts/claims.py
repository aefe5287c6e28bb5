"""Tells a collector when someone else has used its env or its agents."""

import weakref
from collections.abc import Sequence
from contextlib import suppress


class Claim:
    """Sole use of some objects. It `holds` until one of them is claimed again or released.

    The claim keeps a weak reference to each object, and Python lists those for any object. That
    is how the next claim finds this one, with no registry and with nothing written into a user's
    env, whose snapshots and copies would take it along.
    """

    def __init__(self, objects: Sequence[object] = ()) -> None:
        release(objects)
        self.holds = bool(objects)
        self._references: list[_Reference] = []
        for each in objects:
            with suppress(TypeError):  # A class with __slots__ may take no weak reference.
                reference = _Reference(each)
                reference.claim = self
                self._references.append(reference)

    def __reduce__(self) -> tuple[type["Claim"], tuple[()]]:
        """A copy claims nothing."""
        return Claim, ()


class _Reference(weakref.ref[object]):
    claim: Claim


def release(objects: Sequence[object]) -> None:
    """Ends every claim on any of those objects."""
    for each in objects:
        for reference in weakref.getweakrefs(each):
            if isinstance(reference, _Reference):
                reference.claim.holds = False
