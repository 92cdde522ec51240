"""The embedding model's libraries, as they are used here."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from numpy.testing import assert_allclose

from indirect_rec import Embedding

pytestmark = pytest.mark.skipif(not find_spec("onnxruntime"), reason="needs the embeddings extra")

FORK = """
import os, signal, sys
from indirect_rec import Embedding

texts = [f"lions at risk {number}" for number in range(70)]
expected = Embedding().embed(texts)
if not (child := os.fork()):
    signal.alarm(60)
    sys.exit(int(abs(Embedding().embed(texts) - expected).max() > 1e-6))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), os.environ["ORT_DISABLE_TELEMETRY"])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_embeds_and_exits_with_telemetry_off():
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", FORK], env=env).split() == [b"0", b"1"]


def test_padding_changes_nothing_and_long_texts_are_cut():
    short, long, longer = "lions", "orbit " * 300, "orbit " * 300 + "soup " * 600
    together = Embedding().embed([short, long, longer])
    assert_allclose(together[0], Embedding().embed([short])[0], atol=1e-5)
    assert_allclose(together[1], together[2], atol=1e-5)
