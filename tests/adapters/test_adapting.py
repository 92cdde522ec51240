import subprocess
import sys

import numpy as np
import pytest

from indirect_rec.adapting import as_base_model, verified
from indirect_rec.base_model import Factors
from indirect_rec.errors import ModelError

FACTORS = Factors(*np.random.default_rng(0).normal(size=(2, 50, 3)))


def run_python(code, cwd):
    done = subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_base_model_passes_through():
    assert as_base_model(FACTORS) is FACTORS


@pytest.mark.parametrize("model", [None, object(), np.ones((3, 3)), len, Factors])
def test_an_unsupported_model_is_shown_the_ways_in(model):
    with pytest.raises(ModelError, match=r"(?s)Can't wrap.*wrap\(Factors\(.*wrap\(Predictor\("):
        as_base_model(model)


def test_a_path_without_a_model_is_named(tmp_path):
    for path in (tmp_path, tmp_path / "missing.npz", "model.pkl"):
        with pytest.raises(ModelError, match="no saved model") as error:
            as_base_model(path)
        assert repr(str(path)) in str(error.value)


@pytest.mark.parametrize("error", [0.01, np.nan])
def test_a_disagreement_with_the_library_is_refused(error):
    assert verified(FACTORS, lambda *rows: FACTORS.predict(*rows) * (1 + 1e-6)) is FACTORS
    with pytest.raises(ModelError, match="user row 0 and item row 0"):
        verified(FACTORS, lambda *rows: FACTORS.predict(*rows) + error)


def test_a_model_of_zeros_is_refused():
    zeros = Factors(np.zeros((2, 3)), np.zeros((4, 3)))
    with pytest.raises(ModelError, match="No user or no item"):
        verified(zeros, zeros.predict)


def test_a_third_party_adapter_is_found_and_no_other_library_is_imported(tmp_path):
    (tmp_path / "acme.py").write_text(
        "from indirect_rec import Factors\n"
        "class Model: pass\n"
        "def adapt(model): return Factors([[2.0]], [[3.0]])\n"
    )
    metadata = tmp_path / "acme-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[indirect_rec.adapters]\nacme = acme:adapt\n")
    code = """
import sys, acme
from indirect_rec.adapting import as_base_model
class Subclass(acme.Model): pass
libraries = {"cornac", "implicit", "irspack", "lightfm", "pyspark", "surprise", "torch"}
print(as_base_model(Subclass()).items[0, 0], sorted(libraries & set(sys.modules)))
"""
    assert run_python(code, tmp_path) == "3.0 []"
