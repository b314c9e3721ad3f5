"""Each example's output, against the same job done in the clear."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import hearth


def floats(text):
    return [float(word) for word in text.split()]


def test_the_package_is_the_installed_wheel_with_its_types():
    folder = Path(hearth.__file__).resolve().parent
    assert ROOT not in folder.parents
    assert {"py.typed", "_native.pyi", "_native.abi3.so"} <= {p.name for p in folder.iterdir()}


def test_salary_statistics(example):
    cents = np.random.default_rng(1).integers(20_000_00, 250_000_00, 100_000).tolist()
    count, total = len(cents), sum(cents)
    variance = Fraction(sum((count * value - total) ** 2 for value in cents), count**3 * 100**2)
    assert example("salary_statistics") == {
        "total": f"{total // 100}.{total % 100:02}",
        "mean": str(total / (100 * count)),
        "variance": str(float(variance)),
    }


def test_linear_model(example):
    printed = example("linear_model")
    assert floats(printed["scores"]) == pytest.approx([7.599, 20.6275, -11.825], abs=1e-3)
    assert float(printed["error estimate"]) < 1e-3


def test_federated_averaging(example):
    models = [np.random.default_rng(clinic).uniform(-1, 1, 100_000) for clinic in range(3)]
    average = np.average(models, axis=0, weights=[120, 300, 80])
    printed = example("federated_averaging")
    assert printed["weights"] == "100000"
    assert floats(printed["first"]) == pytest.approx(average[:3], abs=5e-7)
    assert floats(printed["last"]) == pytest.approx(average[-3:], abs=5e-7)


def test_private_lookup(example):
    assert example("private_lookup") == {"postcode 1029": "flood risk 3"}


def test_blocklist(example):
    verdicts = {"+15550000021": "fraud", "+15550000001": "new report", "+15550000007": "allowed"}
    assert example("blocklist") == verdicts
