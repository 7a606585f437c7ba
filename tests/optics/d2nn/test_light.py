import math

import pytest
import torch

from lutlight.common.errors import BadInput
from lutlight.optics import d2nn
from lutlight.optics.d2nn.datasets import binned
from lutlight.optics.propagation import free_space

IMAGES = torch.rand(3, 5, 7, generator=torch.Generator().manual_seed(1))
ASKEW = d2nn.Misalignment(shift=3e-6, rotation=0.02, spacing=1e-4, seed=3)


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("errors", [d2nn.Misalignment(), ASKEW])
@pytest.mark.parametrize("detector_side", [1, 3], ids=["from detectors", "from pixels"])
def test_the_matrix_equals_sending_each_image(scrambled, detector_side, errors, quick):
    network, results = scrambled(detector_side=detector_side), []
    for samples in (1, 1000):
        light = network.light(errors, samples=samples, quick=quick)
        assert light.by_matrix == (samples == 1000)
        readings = light.readings(network.amplitudes(IMAGES))
        results.append((readings, *torch.autograd.grad(readings.log().sum(), network.phases)))
    torch.testing.assert_close(results[0], results[1], rtol=1e-3, atol=1e-4)


def test_the_optoelectronic_network_follows_the_papers_equations(scrambled):
    network = scrambled(network="optoelectronic", distance=5e-3, phase_bits=4, gamma=1)
    network.set_exposures(IMAGES)
    hop = free_space(network.geometry.grid, wavelength=532e-9, distance=5e-3)
    shown = network.enlarged((IMAGES * 255).round() / 255)
    layers = (network.phases, network.log_exposures, (0, 32, 32, 32), (1, 1.25, 1.3, 1.3))
    for phase, log_exposure, threshold, gain in zip(*layers, strict=True):
        mask = torch.exp(1j * (phase * 8 / math.pi).round() * math.pi / 8)
        light = hop(hop(shown) * mask).abs() ** 2 * log_exposure.exp()
        assert light.mean().item() == pytest.approx(110, rel=0.02)
        shown = (gain * (light.round().clamp(max=255) - threshold)).clamp(0, 255).round() / 255
    found = network.light().picture(network.amplitudes(IMAGES))
    assert (found - shown).abs().mean() < 2e-3


def test_a_whole_pixel_shift_moves_each_mask_that_far():
    spot = torch.zeros(4, 17, 17, dtype=torch.complex64)
    spot[:, 8, 8] = 1j
    moved = d2nn.Misalignment(shift=24e-6, seed=5).move(spot, 8e-6).imag
    offsets = torch.arange(17.0) - 8
    down, across = moved.sum(2) @ offsets, moved.sum(1) @ offsets
    assert torch.hypot(down, across).tolist() == pytest.approx([3] * 4, abs=1e-4)
    assert len(set(down.round(decimals=2).tolist())) > 1


def test_a_half_turn_flips_the_masks(scrambled):
    masks = torch.exp(1j * scrambled().phases.detach())
    turned = d2nn.Misalignment(rotation=math.pi).move(masks, 8e-6)
    torch.testing.assert_close(turned, masks.flip(1, 2), atol=1e-4, rtol=0)


def test_binning_shares_out_pixels_that_straddle_two_bins():
    image = torch.zeros(1, 3, 3)
    image[0, 0, 1] = 1
    assert binned(d2nn.Geometry(camera_side=2), image)[0] == pytest.approx([2 / 9, 2 / 9, 0, 0])


def test_every_tensor_follows_the_network_to_its_device(scrambled):
    network = scrambled(detector_side=1).to("meta")
    for samples in (1, 1000):
        light = network.light(ASKEW, samples=samples, quick=True)
        assert network.scores(light.readings(network.amplitudes(IMAGES))).shape == (3, 3)


@pytest.mark.parametrize(
    ("geometry", "cause"),
    [
        ({"distance": -0.15}, "distance .* not -0.15"),
        ({"readout": "plain", "detectors": [(0, 0), (4, 4), (15, 3)]}, r"\(15, 3\) is off the"),
        ({"readout": "plain", "detectors": [(0, 0), (4, 4), (5, 5)]}, "overlap"),
        ({"detectors": [(0, 0), (4, 4)]}, "needs 6 detectors, not 2"),
        ({"detector_side": 6}, "off the 16×16 grid"),
        ({"image_shape": (28, 28)}, "do not fit"),
        ({"gains": (1, 2)}, "as many gains"),
    ],
)
def test_impossible_benches_name_the_cause(scrambled, geometry, cause):
    with pytest.raises(BadInput, match=cause):
        scrambled(**geometry)


def test_a_smaller_paper_geometry_keeps_its_proportions():
    small = d2nn.preset("paper", side=128)
    assert (small.distance, small.detector_side) == (0.0375, 8)
    assert len(small.places(10)) == 10


@pytest.mark.parametrize(("distance", "is_thin"), [(0.08, True), (2e-3, False)])
def test_thin_first_and_last_hops_equal_whole_ones(scrambled, distance, is_thin):
    network = scrambled(side=270, distance=distance, masks=2, detector_side=9)
    light, amplitudes = network.light(), network.amplitudes(IMAGES)
    assert (light.hops[0].terms(6) is not None) == is_thin
    found, exact = next(light.planes(amplitudes)), light.hops[0](network.enlarged(amplitudes))
    assert (found - exact).norm() < 1e-5 * exact.norm()
    *_, last = light.planes(amplitudes)
    ends = light.on_detectors(amplitudes), last.flatten(1)[:, network.detector_pixels]
    slopes = [
        torch.autograd.grad(end.abs().sum(), network.phases, retain_graph=True)[0] for end in ends
    ]
    for found, exact in (ends, slopes):
        assert (found - exact).norm() < 1e-4 * exact.norm()
