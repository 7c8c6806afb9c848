"""A run of any length can be saved, and a damaged config.yaml is never taken for an edit."""

from pathlib import Path

import numpy as np
import pytest
from conftest import fingerprint

import psro
from psro.folders import storage


def get_header_size(blob):
    return int.from_bytes(blob[:8], "little")


def test_the_header_stays_bounded_however_much_is_saved(monkeypatch):
    monkeypatch.setattr(storage, "MAX_NAMED_ARRAYS", 10)
    monkeypatch.setattr(storage, "MAX_METADATA_BYTES", 1000)
    rng, shared = np.random.default_rng(0), np.arange(3.0)
    shapes, dtypes = [(), (0,), (3,), (2, 1, 4)], [bool, np.uint32, np.float32, np.float64]
    arrays = [
        rng.integers(9, size=shapes[rng.integers(4)]).astype(dtypes[rng.integers(4)])
        for _ in range(5000)
    ]
    blob = storage.dumps({"arrays": arrays, "shared": [shared, shared], "text": "é" * 10_000})
    assert get_header_size(blob) < 2000
    data = storage.loads_data(blob)
    for loaded, expected in zip(data["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(loaded, expected, strict=True)
    assert data["shared"][0] is data["shared"][1]
    assert storage.peek(blob)["text"] == "é" * 10_000


def test_json_past_the_limit_of_safetensors_is_saved():
    text = "x" * 101 * 10**6
    assert storage.loads_data(storage.dumps({"text": text}))["text"] == text


def test_a_run_with_pooled_arrays_resumes_bit_for_bit(monkeypatch):
    whole = psro.train("kuhn_ed", iterations=8, out="whole", quiet=True)
    monkeypatch.setattr(storage, "MAX_NAMED_ARRAYS", 3)
    monkeypatch.setattr(storage, "MAX_METADATA_BYTES", 100)
    psro.train("kuhn_ed", iterations=4, out="run", quiet=True)
    resumed = psro.resume("run", iterations=8, quiet=True)
    assert fingerprint(resumed.mixture) == fingerprint(whole.mixture)


def test_a_config_cut_anywhere_is_refused_or_means_the_same():
    run = psro.train("rps", iterations=12, seed=12, out="run", quiet=True)
    path = Path("run/config.yaml")
    content = path.read_bytes()
    for size in [*range(0, len(content), 7), *range(len(content) - 9, len(content) - 1)]:
        path.write_bytes(content[:size])
        with pytest.raises(psro.InputError, match=r"delete it to resume|seed"):
            psro.resume("run", quiet=True)
    path.unlink()
    resumed = psro.resume("run", iterations=13, quiet=True)
    assert resumed.config == run.config.model_copy(update={"iterations": 13})
