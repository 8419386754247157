"""Numba compilation of the search's kernels, with a disk cache that follows their dependencies."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.core import event

from models.circuits import kernels

logger = logging.getLogger(__name__)

FUSED_MULTIPLY_ADD = {"contract"}
"""A value of `fastmath` that reorders no sum. With reordering, cached and newly compiled code can round differently."""
ZERO: Any = np.int64(0)
"""For an argument of another kernel. Numba would compile that kernel a second time for the literal 0."""
_SOURCE_FILES = [*Path(__file__).parent.rglob("*.py"), Path(kernels.__file__)]
_SOURCE_DIGEST = hashlib.sha256(b"".join(sorted(path.read_bytes() for path in _SOURCE_FILES))).hexdigest()[:8]


class _CompilationListener(event.Listener):
    """Tells the user why a command pauses, when Numba finds no cached code for a slow-to-compile `kernel`."""

    def __init__(self, kernel: Callable[..., Any]) -> None:
        self._kernel = kernel

    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] is self._kernel:
            logger.warning("Compiling the search for this processor. That takes about 30 s, once after installing.")

    def on_end(self, compilation: Any) -> None:
        pass


def announce_compilation[F: Callable[..., Any]](kernel: F) -> F:
    event.register("numba:compile", _CompilationListener(kernel))
    return kernel


def compile_kernel[F: Callable[..., Any]](
    *, internal: bool = False, allocates: bool = False, **options: Any
) -> Callable[[F], F]:
    """Return a decorator that compiles a function in nopython mode. `options` are passed to `numba.njit`.

    An `internal` kernel is called only from other kernels, so no Python wrapper is compiled for it. Unless `allocates`
    is set, the kernel cannot create arrays and does no reference counting, which costs more than a step's arithmetic.

    LLVM optimizes a kernel again with each of its callers. ``inline="always"`` spares that level for a kernel which
    mostly calls others, and ``forceinline=True`` only removes the cost of the call.
    """

    def decorate(function: F) -> F:
        # Numba invalidates a cache entry only when the function's own file changes, not when a callee's file does.
        function.__qualname__ += f"_{_SOURCE_DIGEST}"
        defaults: dict[str, Any] = {
            "cache": not internal,
            "no_cpython_wrapper": internal,
            "no_cfunc_wrapper": True,
            "error_model": "numpy",
            "_nrt": allocates,
        }
        return njit(**defaults | options)(function)

    return decorate
