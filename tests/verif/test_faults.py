"""Faults are planted, and the comparison must find and name them."""

import re
from dataclasses import replace

import pytest

from lutlight import CheckFailed
from lutlight.backends import plan_for
from lutlight.gen.verilog import CORE_FILE, core_sources
from lutlight.golden import learner
from lutlight.net import Conv, Dense, Network, Training
from lutlight.verif.compare import Mismatch
from lutlight.verif.harness import Simulation
from lutlight.verif.random_networks import random_case
from lutlight.verif.regression import check_case

NETWORK = Network(
    input_shape=(1, 4, 4),
    layers=[Conv(channels=2, kernel=3), Dense(units=3)],
    training=Training(batch=2, rate=0.1),
)
CASE = random_case(0, NETWORK, 8, is_extreme=False)
SOUND = Simulation(plan=plan_for(NETWORK, 5, trains=True), is_brief=True)


def with_fault(module, pattern, replacement):
    sources = core_sources(SOUND.plan)
    before, header, rest = sources[CORE_FILE].partition(f"module \\lutlight_core.{module} ")
    body, end, after = rest.partition("endmodule")
    body, count = re.subn(pattern, replacement, body, count=1)
    assert count == 1
    return replace(SOUND, sources=sources | {CORE_FILE: before + header + body + end + after})


def test_the_sound_core_passes():
    assert check_case(CASE, SOUND) > 8 * SOUND.plan.slowest


@pytest.mark.parametrize(
    ("engine", "first"),
    [
        ("conv1_forward", r"step 0 \(sample 0\), conv1.output\[0, 0, 0\]"),
        ("dense2_backward", r"step 0 \(sample 0\), conv1.gradient\[0, 0, 0\]"),
        ("conv1_update", r"step 0 \(sample 1\), conv1.weights\[0, 0, 0, 0\]"),
    ],
)
def test_a_fault_in_the_rtl_is_traced_to_its_step_layer_and_index(engine, first):
    with pytest.raises(Mismatch, match=f"first at {first}: golden has") as failure:
        check_case(CASE, with_fault(f"datapath.{engine}", r"\.left\(", ".left(~"))
    assert failure.value.figures["mismatches"] > 0


def test_one_wrong_bit_in_an_expected_weight_is_found(monkeypatch):
    sound = learner.Learner._updated

    def faulty(self, gradients, exponent):
        weights = sound(self, gradients, exponent)
        weights[2][1, 5] ^= self.seen == 8
        return weights

    monkeypatch.setattr(learner.Learner, "_updated", faulty)
    with pytest.raises(Mismatch, match=r"step 3 \(sample 7\), dense2.weights\[1, 5\]") as failure:
        check_case(CASE, SOUND)
    assert failure.value.figures == {"mismatches": 1}


def test_a_hang_ends_in_a_time_out():
    with pytest.raises(CheckFailed, match="time-out"):
        check_case(CASE, with_fault("datapath.loss", r"assign (grant_1) = .*;", r"assign \1 = 0;"))


@pytest.mark.parametrize(
    ("module", "pattern", "replacement", "register"),
    [
        ("control", r"= data_1\[31:24\];", "= data_1[30:24];", "samples"),
        ("datapath.report", r"= done \+ 1'h1;", "= done + 2'h2;", "done"),
    ],
)
def test_a_register_that_reads_wrongly_is_named(module, pattern, replacement, register):
    with pytest.raises(Mismatch, match=f"the register {register} reads"):
        check_case(CASE, with_fault(module, pattern, replacement))
