"""Compiling: once per shape in a session, and once per user through a cache on disk."""

import secrets
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import jax

from jaxcount.common.forks import require_live_jax
from jaxcount.runtime import program_cache
from jaxcount.runtime.settings import in_double, own_settings

Result = TypeVar("Result")
# Measured on JAX 0.10. XLA passes over a name that it no longer has, so a newer one can only be slower.
_SKIPPED_ON_CPU = (
    # Chains already fill the cores. Splitting each small operation over threads as well only adds hand-overs.
    "cpu-parallel-task-assigner",
    "dot-library-rewriter",
    "library-rewriter",  # its reductions also pass over NaN
    "cse_barrier_expander",  # it would undo `materialised` before fusion
    "small-while-loop-hoisting",  # which cannot compile `materialised`
)
_CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": ",".join(_SKIPPED_ON_CPU),
    "xla_backend_optimization_level": 1,  # higher levels take a quarter longer, and run no faster
}
_QUICK_COMPILE: dict[str, Any] = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):  # XLA's older emitters take a quarter of the time, and later versions lack them
    _CPU_OPTIONS["xla_cpu_use_fusion_emitters"], _QUICK_COMPILE["xla_cpu_use_fusion_emitters"] = True, False
_MOST_PROGRAMS = 200
_programs: dict[Hashable, Callable[..., Any]] = {}
_locks: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)  # fits side by side compile a shared program once


def _layout(leaf: object) -> tuple[Hashable, ...]:
    return jax.typeof(leaf), leaf.sharding if isinstance(leaf, jax.Array) else None


def program(
    function: Callable[..., Result], static: tuple[Hashable, ...], *example: object, quick_compile: bool = False
) -> Callable[..., Result]:
    """`function(*static, *arguments)`, compiled for arguments like the example.

    With `quick_compile` it compiles sooner and runs five to ten times slower, which suits a small job.
    """
    require_live_jax()
    with own_settings():
        leaves, structure = jax.tree.flatten(example)
        shapes = structure, tuple(map(_layout, leaves)), in_double.get(), jax.default_device.value
        with _locks[key := (function, static, quick_compile, *shapes)]:
            if (compiled := _programs.get(key)) is None:
                if len(_programs) >= _MOST_PROGRAMS:
                    _programs.clear()
                compiled = _programs[key] = _Program(function, static, quick_compile, example)
    return compiled


class _Program:
    """One that came from the disk is on trial until it has run."""

    def __init__(
        self, function: Callable[..., Any], static: tuple[Hashable, ...], quick_compile: bool, example: tuple
    ) -> None:
        self.function, self.static, self.quick_compile, self.double = function, static, quick_compile, in_double.get()
        leaves, structure = jax.tree.flatten(example)
        placed = [leaf for leaf in leaves if isinstance(leaf, jax.Array)] or [jax.device_put(0)]
        devices: set[jax.Device] = {device for leaf in placed for device in leaf.sharding.device_set}
        self.device, *others = devices
        identity = function, static, quick_compile, self.double, structure, [repr(jax.typeof(leaf)) for leaf in leaves]
        self.path = None if others else program_cache.path_for(function.__name__, self.device, *identity)
        loaded = None if self.path is None else program_cache.load(self.path, self.device)
        self.on_trial, self.lock = loaded is not None, threading.Lock()
        self.compiled = loaded or self._compile(example)

    def __call__(self, *arguments: object) -> Any:
        with own_settings(self.double):
            compiled = self.compiled
            if self.on_trial:
                try:
                    results = jax.block_until_ready(compiled(*arguments))
                except Exception:
                    self._replace(compiled, arguments)
                else:
                    self.on_trial = False
                    return results
            return self.compiled(*arguments)

    def _replace(self, failed: object, example: tuple) -> None:
        with self.lock:
            if self.compiled is failed and self.path is not None:
                program_cache.drop(self.path)
                self.compiled, self.on_trial = self._compile(example), False

    def _compile(self, example: tuple) -> Any:
        function = partial(self.function, *self.static)
        # What comes out of JAX's own cache lacks its code when saved again. A new name is never in that cache.
        fresh = self.path is not None and getattr(jax.config, "jax_compilation_cache_dir", None)
        function.__name__ = self.function.__name__ + (f"_{secrets.token_hex(4)}" if fresh else "")  # type: ignore[attr-defined]
        compiled = _compiled(function, example, self.device, self.quick_compile)
        if self.path is not None:
            program_cache.save(self.path, compiled)
        return compiled


def _compiled(function: Callable[..., Any], example: tuple, device: jax.Device, quick_compile: bool = False) -> Any:
    lowered = jax.jit(function).lower(*example)
    try:
        return lowered.compile(
            (_CPU_OPTIONS | (_QUICK_COMPILE if quick_compile else {})) if device.platform == "cpu" else None
        )
    except Exception as error:  # XLA's options and passes change between releases
        compiled = lowered.compile()
        warnings.warn(f"This JAX refused jaxcount's compiler options, so it will run slower: {error}", stacklevel=1)
        return compiled


def call_once(function: Callable[..., Result], *arguments: object) -> Result:
    """For a user's function, which may hold data and so is never kept."""
    require_live_jax()
    with own_settings():
        [device] = jax.device_put(0).devices()
        return jax.device_get(_compiled(function, arguments, device)(*arguments))


def call(
    function: Callable[..., Result], static: tuple[Hashable, ...], *arguments: object, quick_compile: bool = False
) -> Result:
    """Run a function compiled, and fetch its results."""
    with own_settings():
        return jax.device_get(program(function, static, *arguments, quick_compile=quick_compile)(*arguments))
