"""Long inferences are cut into streams, which several copies of the core share."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest

from lutlight import CheckFailed
from lutlight.backends import plan_for
from lutlight.gen.driver import Driver
from lutlight.golden.backend import Golden
from lutlight.net import Conv, Dense, Network, Training
from lutlight.net.runs import Answers, Run
from lutlight.verif import streams
from lutlight.verif.compare import Compared
from lutlight.verif.harness import Simulation
from lutlight.verif.random_networks import random_case

NETWORK = Network(
    input_shape=(1, 4, 4),
    layers=[Conv(channels=2, kernel=3), Dense(units=3)],
    training=Training(batch=2, rate=0.1),
)
CASE = random_case(0, NETWORK, 38, is_extreme=False)
SIMULATION = Simulation(plan=plan_for(NETWORK, 5, trains=True), is_brief=True)
ALL = Run(samples=38)


@pytest.fixture(autouse=True)
def short_streams(monkeypatch):
    monkeypatch.setattr(streams, "STREAM_SAMPLES", 8)
    monkeypatch.setattr(streams.loky, "cpu_count", lambda: 3)


def cycles_alone(samples):
    with SIMULATION.driver() as core:
        core.load([CASE.weights])
        deque(core.run(Run(samples=samples), CASE.feed), 0)
        return core.cycles


@pytest.mark.parametrize("processors", [1, 2, 3, 8])
def test_copies_infer_with_what_the_core_learnt_in_the_same_cycles(monkeypatch, processors):
    monkeypatch.setattr(streams.loky, "cpu_count", lambda: processors)
    with streams.open_streams(SIMULATION) as device:
        compared = Compared(device, Golden(NETWORK))
        compared.load([CASE.weights])
        before = Answers.joined(list(compared.run(ALL, CASE.feed)))
        deque(compared.run(CASE.run, CASE.feed), 0)
        after = Answers.joined(list(compared.run(ALL, CASE.feed)))
    assert not np.array_equal(before.outputs, after.outputs)
    assert compared.cycles == 4 * cycles_alone(8) + cycles_alone(6)


def test_a_waveform_shows_one_unbroken_stream(tmp_path):
    with streams.open_streams(replace(SIMULATION, waveform=tmp_path / "run.vcd")) as device:
        device.load([CASE.weights])
        deque(device.run(ALL, CASE.feed), 0)
    assert device.cycles == cycles_alone(38)


def test_a_copy_that_fails_ends_the_run(monkeypatch):
    def hang(*_):
        raise CheckFailed("time-out")

    with streams.open_streams(SIMULATION) as device:
        device.load([CASE.weights])
        monkeypatch.setattr(Driver, "load", hang)
        with pytest.raises(CheckFailed, match="time-out"):
            deque(device.run(ALL, CASE.feed), 0)


def test_leaving_early_stops_every_copy(monkeypatch):
    started, start = [], Driver.start
    monkeypatch.setattr(Driver, "start", lambda *both: (started.append(1), start(*both)))
    with streams.open_streams(SIMULATION) as device:
        device.load([CASE.weights])
        next(device.run(Run(samples=8 * 100_000), CASE.feed))
    assert len(started) < 50_000
