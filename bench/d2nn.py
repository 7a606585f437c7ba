"""Diffractive networks: each figure beside its target. Run `python bench/d2nn.py [PART...]`.

Masks are kept in build/bench/d2nn, so a stopped run resumes. Delete that folder to train afresh.
"""

import argparse
import os
import resource
import time
from functools import partial
from pathlib import Path

from peers import peer_python, run_peer

from lutlight.data import load
from lutlight.demos.d2nn import run_hybrid
from lutlight.optics import d2nn

FOLDER = Path(__file__).resolve().parent.parent / "build" / "bench" / "d2nn"
TIMED_STEPS = 40


def masks(
    data: str, geometry: str, training: d2nn.Training, tag: str = "", device: str = "cpu"
) -> d2nn.DiffractiveNetwork:
    path = FOLDER / f"{data}-{geometry}{tag}.npz"
    if not path.exists():
        d2nn.train(load(data), geometry, training, out=path, device=device)
    return d2nn.load(path).to(device)


def beside_peers(part: str) -> dict:
    python = peer_python("d2nn", "lightridge==0.2.2", "torchoptics==1.0.2", dependencies=False)
    # Kept memory spares the peers' large temporaries a page fault each, which helps them most.
    os.environ.update(
        OMP_NUM_THREADS="1", MALLOC_MMAP_THRESHOLD_=str(2**30), MALLOC_TRIM_THRESHOLD_=str(2**32)
    )
    return run_peer(python, Path(__file__).with_name("d2nn_peers.py"), part)


def propagation(_: argparse.Namespace) -> None:
    for name, error in beside_peers("propagation").items():
        print(f"{name}: intensity differs from torchoptics' by {error:.1e}")


def step(_: argparse.Namespace) -> None:
    """A training step at 512², beside each peer's quickest setting that is right to 1e-3."""
    found = beside_peers("step")
    for name, setting, error in found["errors"]:
        print(f"{name} ({setting}): intensity error {error:.1e}")
    best: dict[str, tuple[float, str]] = {}
    for name, setting, seconds in found["seconds"]:
        best[name] = min(best.get(name, (seconds, setting)), (seconds, setting))
    ours = best["lutlight"][0]
    print(f"lutlight: {ours:.3f} CPU seconds a step; its FFTs alone {best['floor'][0]:.3f}")
    for peer, target in (("LightRidge", 2), ("torchoptics", 5)):
        seconds, setting = best[peer]
        print(f"{peer} ({setting}): {seconds:.3f}, {seconds / ours:.2f}× (target {target}×)")


def linear(_: argparse.Namespace) -> None:
    for data, target in (("mnist", 0.98), ("fashion-mnist", 0.885)):
        found = masks(data, "scaled", d2nn.Training()).evaluate(load(data).test)
        print(
            f"{data}, optics alone: {found['accuracy']:.2%} (target {target:.1%}), "
            f"with {found['efficiency']:.1%} of the light on the detectors"
        )


def hybrid(options: argparse.Namespace) -> None:
    """25 camera pixels into the accelerator; then shifted masks, and retraining on the chip."""
    for data, target in (("mnist", 0.982), ("fashion-mnist", 0.89)):
        network = masks(data, "hybrid", training := d2nn.Training())
        found = run_hybrid(FOLDER / data, network, data, training, on=options.on, samples=60_000)
        print(
            f"{data}, on {options.on}: {found['accuracy']:.2%} (target {target:.1%}), "
            f"binned pixels {found['binned_accuracy']:.2%}, cycles {found.get('cycles')}\n"
            f"  shifted by {found['shift'] * 1e6:g} µm: {found['shifted_accuracy']:.2%}; "
            f"retrained: {found['retrained_accuracy']:.2%}, {found['recovered']:.1%} of the loss "
            f"(target 80%), cycles {found.get('retraining_cycles')}",
            flush=True,
        )


def steps_within(minutes: float, geometry: str, device: str) -> int:
    seconds = []
    for steps in (2, 2, 2 + TIMED_STEPS):
        started = time.perf_counter()
        d2nn.train(load("mnist"), geometry, d2nn.Training(steps=steps), device=device)
        seconds.append(time.perf_counter() - started)
    return round(60 * minutes * TIMED_STEPS / (seconds[2] - seconds[1]))


def paper(geometry: str, options: argparse.Namespace) -> None:
    """A network at 512² on MNIST, for as many steps as fit in `--minutes`."""
    tag = f"-{options.minutes:g}-minutes-{options.device}"
    # The rate falls to zero over the run, so its length is fixed before it starts.
    plan = FOLDER / f"mnist-{geometry}{tag}.steps"
    if not plan.exists():
        plan.write_text(str(steps_within(options.minutes, geometry, options.device)))
    started, training = time.perf_counter(), d2nn.Training(steps=int(plan.read_text()), batch=8)
    spent = time.process_time()
    network = masks("mnist", geometry, training, tag, options.device)
    minutes, spent = (time.perf_counter() - started) / 60, (time.process_time() - spent) / 60
    test = load("mnist").test
    print(
        f"{geometry}: {network.evaluate(test)['accuracy']:.2%} of {len(test):,} after "
        f"{training.steps:,} steps of 8 images, of which this run took {minutes:.1f} minutes "
        f"({spent:.1f} of CPU); "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB",
        flush=True,
    )


PARTS = {part.__name__: part for part in (propagation, step, linear, hybrid)}
LONG_PARTS = {name: partial(paper, name) for name in ("paper", "paper-optoelectronic")}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"default: {', '.join(PARTS)}; or {', '.join(LONG_PARTS)}"
    )
    parser.add_argument("--on", choices=("rtl", "golden"), default="rtl")
    parser.add_argument("--minutes", type=float, default=60, help="for each network at 512²")
    parser.add_argument("--device", default="cpu", help="torch's, for the networks at 512²")
    arguments = parser.parse_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in arguments.parts or PARTS:
        (PARTS | LONG_PARTS)[name](arguments)
