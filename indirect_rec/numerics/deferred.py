"""The parts of SciPy that only fitting and a few options need, imported when they are first used.

They would add a quarter to the start of every command and worker.
"""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from indirect_rec.caching import lazy
from indirect_rec.forks import importing


@dataclass
class _Deferred:
    _module: str
    _name: str

    @lazy
    def _real(self) -> Any:
        with importing:
            return getattr(import_module(f"scipy.{self._module}"), self._name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._real(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools that inspect a module ask for such names.
            raise AttributeError(name)
        return getattr(self._real, name)


block_diag, lapack, qr = (_Deferred("linalg", name) for name in ("block_diag", "lapack", "qr"))
LinearOperator, cg = (_Deferred("sparse.linalg", name) for name in ("LinearOperator", "cg"))
minimize, nnls = (_Deferred("optimize", name) for name in ("minimize", "nnls"))
expit, logit = (_Deferred("special", name) for name in ("expit", "logit"))
