"""A folder saved by an earlier release still opens, answers as it did, and takes changes."""

import json
import shutil

import numpy as np
import pytest
from storage.make_fixture import FIXTURE, answers, clock, record

from indirect_rec import load


def test_the_fixture_gives_its_recorded_answers():
    recorded = json.loads((FIXTURE / "answers.json").read_text())
    found = answers(load(FIXTURE, clock=clock))
    np.testing.assert_allclose(found.pop("scores"), recorded.pop("scores"), rtol=1e-3, atol=1e-4)
    assert found == recorded


def test_the_fixture_can_be_changed_and_saved_again(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "model")
    rec = load(folder, clock=clock)
    rec.add_items({"later": record(1)})
    rec.save(folder)
    loaded = load(folder, clock=clock)
    assert loaded.version == 2
    assert loaded.score(1, "later") == pytest.approx(loaded.score(1, ("shop", 1)), rel=1e-3)
