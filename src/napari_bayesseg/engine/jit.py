"""The one way in which kernels are compiled.

numba's cache follows only the kernel's own file, so a kernel's compiled helpers and constants
live beside it.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# These fast-math flags let loops vectorise, and leave NaN and infinity meaningful.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp", "nsz", "afn"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile on first call, without the GIL, cached on disk where a folder can be written."""
    try:
        return _compiled(function, cache=True)
    except RuntimeError:
        return _compiled(function)


def inline(function: Function) -> Function:
    """A helper that is compiled into the kernels of its own file."""
    return _compiled(function, forceinline=True, no_cpython_wrapper=True)


def _compiled(function: Function, **options: Any) -> Function:
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))
