"""LightRidge and torchoptics beside lutlight, for bench/d2nn.py. It runs in their environment."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
import torchoptics
from lightridge.layers import DiffractLayer_Raw
from torch import Tensor, nn
from torch.nn import functional

from lutlight.data import load
from lutlight.optics import d2nn
from lutlight.optics.d2nn.training import batch_losses
from lutlight.optics.fit import seeded
from lutlight.optics.grid import Grid, intensity
from lutlight.optics.images import take
from lutlight.optics.propagation import free_space

BATCH = 8
MOST_ERROR = 1e-3
ROUNDS = 5
PAPER = d2nn.preset("paper")
# A function from input fields to the last plane's, and the phases that it trains.
Optics = tuple[Callable[[Tensor], Tensor], list[nn.Parameter]]


def error(found: Tensor, exact: Tensor) -> float:
    return float((found - exact).norm() / exact.norm())


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def propagation() -> dict[str, float]:
    """Each method's intensity error against torchoptics, for a tilted, aberrated beam."""
    grid, wavelength = Grid(rows=96, columns=128, pitch=8e-6), 532e-9
    x, y = grid.x / 100e-6, grid.y / 70e-6
    beam = torch.exp(-(x**2) - y**2 + 1j * (2 * x + x * y + y**3 / 4))
    theirs = torchoptics.Field(beam, wavelength=wavelength, spacing=grid.pitch)
    found = {}
    for ours, method, distance in (
        ("rayleigh-sommerfeld", "DIM", 0.05),
        ("angular-spectrum", "ASM", 0.005),
        ("fresnel", "DIM_FRESNEL", 0.05),
        ("fraunhofer", "DIM", 1000),
    ):
        hop = free_space(grid, wavelength=wavelength, distance=distance, method=ours)
        exact = theirs.propagate_to_z(distance, propagation_method=method).intensity()
        found[f"{ours} at {distance:g} m"] = error(intensity(hop(beam)), exact)
    return found


def lightridge(phases: Tensor, approx: str, pad: int) -> Optics:
    layer = partial(
        DiffractLayer_Raw,
        wavelength=PAPER.wavelength,
        pixel_size=PAPER.pitch,
        size=PAPER.side,
        distance=PAPER.hop,
        amplitude_factor=1,
        approx=approx,
        pad=pad,
    )
    masks = [layer() for _ in phases]
    for mask, phase in zip(masks, phases, strict=True):
        mask.phase.data.copy_(phase)
    return nn.Sequential(*masks, layer(phase_mod=False)), [mask.phase for mask in masks]


def torch_optics(phases: Tensor, method: str, dtype: torch.dtype) -> Optics:
    torchoptics.set_default_dtype(dtype)
    masks = [
        torchoptics.elements.PhaseModulator(
            nn.Parameter(phase.to(dtype)), z=PAPER.hop * layer, spacing=PAPER.pitch
        )
        for layer, phase in enumerate(phases, 1)
    ]
    system, end = torchoptics.System(*masks), PAPER.hop * (len(masks) + 1)

    def carry(fields: Tensor) -> Tensor:
        torchoptics.set_default_dtype(dtype)
        field = torchoptics.Field(fields, wavelength=PAPER.wavelength, spacing=PAPER.pitch)
        return system.measure_at_z(field, end, propagation_method=method, asm_pad=256).data

    return carry, [mask.phase for mask in masks]


def settings(phases: Tensor) -> Iterator[tuple[str, str, Optics]]:
    for approx, pad in (("Fresnel", 256), *(("Sommerfeld", pad) for pad in (192, 244, 256))):
        yield "LightRidge", f"{approx}, padded by {pad}", lightridge(phases, approx, pad)
    for method in ("ASM", "DIM_FRESNEL", "DIM"):
        for dtype in (torch.float32, torch.float64):
            yield "torchoptics", f"{method}, {dtype}", torch_optics(phases, method, dtype)


def stepping(phases: list[nn.Parameter], losses: Callable[[], Iterator[Tensor]]) -> Callable:
    optimiser = torch.optim.Adam(phases, 0.05, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        for loss in losses():
            loss.backward()
        optimiser.step()

    return step


def transforms_alone() -> None:
    """The FFTs of our step, on one block that never leaves the cache."""
    block = torch.ones(32, 2 * PAPER.side, dtype=torch.complex64)
    hops = BATCH * 2 * (PAPER.masks - 1)
    for _ in range(hops * 6 * PAPER.side // len(block)):
        torch.fft.fft(block)


def step() -> dict[str, object]:
    """One step of Adam on the paper's linear network, from the same random masks and digits."""
    images, labels = take(load("digits").train, torch.arange(BATCH))
    network = d2nn.DiffractiveNetwork(PAPER, classes="0123456789", image_shape=(28, 28))
    network.phases.data.uniform_(0, 2 * math.pi, generator=seeded(0))
    phases = network.phase_levels().detach() * (2 * math.pi / 2**PAPER.phase_bits)
    amplitudes = network.amplitudes(images)
    fields = network.enlarged(amplitudes).to(torch.complex64)

    def their_losses(carry: Callable[[Tensor], Tensor], together: int) -> Iterator[Tensor]:
        for shown, wanted in zip(fields.split(together), labels.split(together), strict=True):
            readings = intensity(carry(shown).flatten(1)[:, network.detector_pixels]).sum(-1)
            yield functional.cross_entropy(network.scores(readings), wanted) * together / BATCH

    ours = "lutlight", "default"
    steps = {
        ours: stepping(
            [network.phases], lambda: batch_losses(network, images, labels, "cross-entropy")
        ),
        ("floor", "FFTs alone"): transforms_alone,
    }
    with torch.no_grad():
        exact = intensity(torch_optics(phases, "DIM", torch.float64)[0](fields[:1]))
        light, read = network.light(quick=True), exact.flatten(1)[:, network.detector_pixels]
        whole, detected = light.picture(amplitudes[:1]), light.on_detectors(amplitudes[:1])
        errors = {ours: max(error(whole, exact), error(intensity(detected), read))}
        for peer, setting, (carry, trained) in settings(phases):
            errors[peer, setting] = error(intensity(carry(fields[:1])), exact)
            for together in (1, BATCH) if errors[peer, setting] < MOST_ERROR else ():
                losses = partial(their_losses, carry, together)
                steps[peer, f"{setting}, {together} at a time"] = stepping(trained, losses)
    rounds = [[seconds(work) for work in steps.values()] for _ in range(ROUNDS)]
    return {
        "errors": [(*key, value) for key, value in errors.items()],
        "seconds": [(*key, min(times)) for key, *times in zip(steps, *rounds, strict=True)],
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(json.dumps({"propagation": propagation, "step": step}[sys.argv[1]]()))
