"""Logarithms and exponentials in single precision, written so that a loop over them vectorises.

The C library's take one number at a time, which is ten times as slow.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from indirect_rec.numerics.kernels import helper
from indirect_rec.numerics.lanes import bits_of, float_of

_ROOT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))
_MANTISSA_BITS, _BIAS = 23, 127
_ONE, _LOG_2 = np.float32(1), np.float32(np.log(2))
# The series of 2 artanh(x) / x in x squared, and of exp(x), each with its highest power first.
_ARTANH = tuple(np.float32(2 / power) for power in (9, 7, 5, 3, 1))
_EXP = tuple(np.float32(1 / factorial) for factorial in (5040, 720, 120, 24, 6, 2, 1, 1))
# Smaller results would make products too small for full precision, and those are slow.
_LEAST_EXPONENT, _GREATEST_EXPONENT = np.float32(-40), np.float32(88)


@helper
def log(value: Any) -> Any:
    """Of a positive, finite number."""
    bits = np.int32(bits_of(np.float32(value)) - _ROOT_HALF_BITS)
    mantissa = float_of((bits & (1 << _MANTISSA_BITS) - 1) + _ROOT_HALF_BITS)
    ratio, series = (mantissa - _ONE) / (mantissa + _ONE), np.float32(0)
    for coefficient in _ARTANH:
        series = series * (ratio * ratio) + coefficient
    return ratio * series + np.float32(np.int32(bits >> _MANTISSA_BITS)) * _LOG_2


@helper
def exp(value: Any) -> Any:
    """It levels off at about 1e-17 and 1e38."""
    exponent = min(max(np.float32(value), _LEAST_EXPONENT), _GREATEST_EXPONENT)
    doublings = np.rint(exponent * (_ONE / _LOG_2))
    rest, series = exponent - doublings * _LOG_2, np.float32(0)
    for coefficient in _EXP:
        series = series * rest + coefficient
    return series * float_of(np.int32(doublings) + _BIAS << _MANTISSA_BITS)


@helper
def take_logs(values: Any, floor: Any) -> None:
    """Replace each value by the logarithm of its sum with the floor."""
    for place in range(len(values)):
        values[place] = log(values[place] + np.float32(floor))
