"""Linear combinations of many planes, summed a few planes at a time."""

import numpy as np

from .jit import kernel

_RUN = 1024  # pixels handled at a time, so that every operand stays in the first-level cache


def add_mixed(total: np.ndarray, planes: np.ndarray, matrix: np.ndarray) -> None:
    """Add the combinations `matrix` (new, old) of the planes to `total`, which is contiguous."""
    rows = np.ascontiguousarray(planes).reshape(len(planes), -1)
    padded = np.zeros((len(matrix), len(planes) + 2), np.float32)
    padded[:, :-2] = matrix
    _add_mixed(rows, padded, total.reshape(len(total), -1))


@kernel
def _add_mixed(rows: np.ndarray, matrix: np.ndarray, total: np.ndarray) -> None:
    last = len(rows) - 1
    for start in range(0, rows.shape[1], _RUN):
        for j in range(0, len(rows), 3):
            one = rows[j, start : start + _RUN]
            two = rows[min(j + 1, last), start : start + _RUN]
            three = rows[min(j + 2, last), start : start + _RUN]
            for i in range(len(matrix)):
                a, b, c = matrix[i, j], matrix[i, j + 1], matrix[i, j + 2]
                out = total[i, start : start + _RUN]
                for x in range(len(out)):
                    out[x] += a * one[x] + b * two[x] + c * three[x]
