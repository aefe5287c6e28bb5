"""A module that says it is capturable, and keeps state in Python all the same."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from rltool.backends import make_backend
from rltool.backends.capturing import CaptureError
from rltool.backends.trial_call import try_call
from rltool.errors import UsageError


class Late(nn.Module):
    """Doubles its input from the 51st call on. `kind` says where it counts."""

    capturable = True
    in_class = 0

    def __init__(self, kind):
        super().__init__()
        self.kind, self.number, self.listed, self.array = kind, 0, [], np.zeros(1)
        self.schedule = SimpleNamespace(calls={"all": 0})
        self.register_buffer("rebound", torch.zeros(()))
        Late.in_class = 0

    def forward(self, x):
        if self.kind == "rebound":
            self.rebound = self.rebound + 1
            return x * torch.where(self.rebound > 50, 2.0, 1.0)
        self.number += self.kind == "number"
        self.listed += [None] * (self.kind == "listed")
        self.array += self.kind == "array"
        self.schedule.calls["all"] += self.kind == "schedule"
        Late.in_class += self.kind == "in_class"
        counts = self.number, len(self.listed), self.array[0], self.schedule.calls["all"]
        return x * (2 if sum(counts) + Late.in_class > 50 else 1)


def compiled(name, module):
    network = nn.Sequential(module)
    return make_backend(name, torch.device("cpu")).compile(lambda x: (network(x),))


@pytest.mark.parametrize("kind", ["number", "listed", "array", "schedule", "in_class", "rebound"])
def test_it_falls_back_with_a_note_and_counts_no_trial_call(kind, caplog):
    step = compiled("auto", Late(kind))
    assert [step(torch.ones(()))[0].item() for _ in range(52)] == [1] * 50 + [2] * 2
    assert f"changes Late.{kind} in Python" in caplog.text


def test_it_is_refused_where_a_capture_was_asked_for():
    with pytest.raises(UsageError, match=r"backend=native cannot run: .* changes Late\.number"):
        compiled("native", Late("number"))(torch.ones(()))
    with pytest.raises(CaptureError, match=r"changes Late\.number"):
        try_call(Late("number"), [torch.ones(())])


def test_attributes_that_stay_as_they_are_do_not_stand_in_the_way():
    assert compiled("native", Late("nowhere"))(torch.ones(()))[0].item() == 1


def test_what_a_trial_call_adds_to_a_class_is_taken_off_again():
    class Lazy(nn.Module):
        def forward(self, x):
            if not hasattr(Lazy, "factor"):
                Lazy.factor = 2
            return x * Lazy.factor

    assert compiled("auto", Lazy())(torch.ones(()))[0].item() == 2
