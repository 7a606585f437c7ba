"""A dataset of scenes is read once, and each piece is sent its own."""

import numpy as np
import pytest

from lutlight.data import load, rows
from lutlight.data.generate import generate_dataset
from lutlight.optics.recording import record

SCENES = np.random.default_rng(0).integers(0, 256, (14, 1, 3, 2), np.uint8)
CLASSES = np.arange(14) % 2


def test_workers_need_no_file_and_the_source_may_stay_on_disk(tmp_path, monkeypatch):
    path = tmp_path / "scenes.npz"
    np.savez_compressed(
        path, x_train=SCENES[:9], y_train=CLASSES[:9], x_test=SCENES[9:], y_test=CLASSES[9:]
    )
    monkeypatch.setattr(rows, "MEMORY_BYTES", 16)
    source = load(path)
    path.unlink()
    options = {"piece_size": 4, "seed": 0, "workers": 1, "scheduler": None}
    made = load(record(tmp_path / "a.h5", source, lambda x, _: x.sum(1), {}, **options))
    sums = np.concatenate([made.train.take(slice(None)), made.test.take(slice(None))])
    np.testing.assert_allclose(sums, SCENES[:, 0].sum(1) / 255, rtol=1e-6)
    np.testing.assert_array_equal(np.concatenate([made.train.y, made.test.y]), CLASSES)


def test_pieces_made_from_other_scenes_are_not_resumed(tmp_path):
    def copy(piece):
        scenes = piece.given.take(slice(None))
        if piece.split == "test" and not scenes.any():
            raise RuntimeError("dark")
        return scenes, piece.given.y

    def make(train, test):
        source = load((train, CLASSES, test, CLASSES))
        options = {"train": 14, "test": 14, "piece_size": 4, "classes": "ab", "workers": 1}
        return generate_dataset(tmp_path / "a.h5", copy, made_from=source, **options)

    with pytest.raises(RuntimeError, match="dark"):
        make(255 - SCENES, 0 * SCENES)
    assert list(tmp_path.glob("*.parts/*.npz"))
    np.testing.assert_array_equal(load(make(SCENES, SCENES)).train.take(slice(None)), SCENES)
