"""Each run is a new process, on a copy of the kernels' own modules, installed in a folder."""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import indirect_rec

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's permissions")

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1
HELPER = """
from indirect_rec.numerics.kernels import helper
STEP = {step}
@helper
def stepped(value):
    return value {sign} STEP
"""
KERNEL = """
import numpy as np
from indirect_rec.numerics.kernels import Vector, compiled
from steps import stepped
@compiled
def total(values: Vector) -> float:
    return stepped(values[0] + values[1])
@compiled
def doubled(values: Vector) -> float:
    return (values + values)[1]
"""
RUN = """
import numpy as np
from numba.core import event
from kernel import doubled, total
with event.install_recorder("numba:compile") as recorder:
    results = total(np.float32([1, 2])), doubled(np.float32([1, 2]))
print(*map(int, results), "compiled" if recorder.buffer else "cached")
"""


@pytest.fixture
def site():
    with tempfile.TemporaryDirectory() as folder:
        source, site = Path(indirect_rec.__file__).parent, Path(folder)
        shutil.copytree(source, site / source.name, ignore=shutil.ignore_patterns("__pycache__"))
        (site / source.name / "__init__.py").write_text("")
        (site / "steps.py").write_text(HELPER.format(step=10, sign="+"))
        (site / "kernel.py").write_text(KERNEL)
        (site / "home").mkdir()
        allow(site, 0o777)
        yield site
        allow(site, 0o777)


def allow(folder, mode):
    for path in (folder, *folder.rglob("*")):
        path.chmod(mode)


def obey_permissions():
    """Root may write anywhere, unless it gives up that capability for the programs it starts."""
    ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)


def run(site, program=RUN, **variables):
    unset = "NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "PYTHONPATH"
    env = {name: value for name, value in os.environ.items() if name not in unset}
    env |= {"HOME": str(site / "home"), **variables}
    command = [sys.executable, "-B", "-W", "error", "-c", program]
    done = subprocess.run(
        command, cwd=site, env=env, capture_output=True, text=True, preexec_fn=obey_permissions
    )
    assert not done.stderr
    return done.stdout.strip()


def test_a_cache_that_was_filled_at_install_time_serves_when_nothing_can_be_written(site):
    assert run(site) == "13 4 compiled"
    allow(site, 0o555)
    assert run(site) == "13 4 cached"


def test_a_read_only_install_compiles_every_time_until_it_has_somewhere_to_write(site):
    allow(site, 0o555)
    before = sorted(site.rglob("*"))
    assert run(site) == "13 4 compiled" and sorted(site.rglob("*")) == before
    allow(site / "home", 0o777)
    assert [run(site), run(site)] == ["13 4 compiled", "13 4 cached"]


def test_an_edit_in_another_file_or_a_damaged_entry_compiles_again(site):
    chosen = {"NUMBA_CACHE_DIR": str(site / "chosen")}
    assert run(site, **chosen) == "13 4 compiled"
    for step, sign, expected in [(20, "+", "23 4 compiled"), (20, "*", "60 4 compiled")]:
        (site / "steps.py").write_text(HELPER.format(step=step, sign=sign))
        assert run(site, **chosen) == expected
    for entry in (site / "chosen").glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert [run(site, **chosen), run(site, **chosen)] == ["60 4 compiled", "60 4 cached"]


AHEAD = """
import threading, indirect_rec.numerics.ahead as ahead, kernel
ahead.cores, ahead._PROGRAM = lambda: 2, "import kernel; " + ahead._PROGRAM
ahead.compile_ahead()
helpers = [each for each in threading.enumerate() if each.daemon]
for each in helpers:
    each.join()
print(len(helpers))
"""


def test_one_helper_process_fills_a_new_cache_unless_it_is_turned_off_or_could_not(site):
    assert run(site, AHEAD, INDIRECT_REC_COMPILE_AHEAD="0") == "0"
    allow(site, 0o555)
    assert run(site, AHEAD) == "0"
    allow(site, 0o777)
    assert [run(site, AHEAD), run(site), run(site, AHEAD)] == ["1", "13 4 cached", "0"]


DESCRIBE = """
import indirect_rec.streams
from indirect_rec.numerics.kernel_cache import _ingredients
from indirect_rec.numerics.kernels import KERNELS
for kernel in KERNELS:
    print(kernel.__qualname__, *map(repr, _ingredients(kernel, set())))
"""


def test_every_kernel_has_the_same_hash_in_every_process():
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", DESCRIBE], env=os.environ | {"PYTHONHASHSEED": seed}, text=True
        ).splitlines()
        for seed in "12"
    )
    assert len(first) > 50
    assert not [a.split()[0] for a, b in zip(first, second, strict=True) if a != b or " at 0x" in a]
