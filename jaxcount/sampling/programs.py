"""Compiling: once per shape in a session, and once per user through a cache on disk."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import jax

from jaxcount.sampling import program_cache

_SKIPPED_ON_CPU = (
    # Chains already fill the cores. Splitting each small operation over threads as well only adds hand-overs.
    "cpu-parallel-task-assigner",
    "dot-library-rewriter",
    "library-rewriter",
    "cse_barrier_expander",  # it would undo `settled` before fusion
    "small-while-loop-hoisting",  # which cannot compile `settled`
)
_CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": ",".join(_SKIPPED_ON_CPU),
    "xla_backend_optimization_level": 1,  # higher levels take a quarter longer, and run no faster
}
_HASTY: dict[str, Any] = {"xla_backend_optimization_level": 0}
_MOST_PROGRAMS = 200
_programs: dict[Any, Callable[..., Any]] = {}
_turns: dict[Any, threading.Lock] = defaultdict(threading.Lock)  # fits side by side compile a shared program once


def _layout(leaf: Any) -> tuple[Any, ...]:
    return jax.typeof(leaf), leaf.sharding if isinstance(leaf, jax.Array) else None


def program(
    function: Callable[..., Any], static: tuple[Any, ...], *example: Any, hasty: bool = False
) -> Callable[..., Any]:
    """`function(*static, *arguments)`, compiled for arguments like the example.

    A `hasty` program compiles in about two thirds of the time and runs five times slower, which suits a small job.
    """
    leaves, structure = jax.tree.flatten(example)
    key = function, static, hasty, structure, tuple(map(_layout, leaves)), jax.config.jax_default_device  # type: ignore[attr-defined]
    with _turns[key]:
        if (compiled := _programs.get(key)) is None:
            if len(_programs) >= _MOST_PROGRAMS:
                _programs.clear()
            compiled = _programs[key] = _load_or_compile(function, static, hasty, example)
    return compiled


def _load_or_compile(
    function: Callable[..., Any], static: tuple[Any, ...], hasty: bool, example: Any
) -> Callable[..., Any]:
    leaves, structure = jax.tree.flatten(example)
    placed = [leaf for leaf in leaves if isinstance(leaf, jax.Array)] or [jax.device_put(0)]
    devices: set[Any] = {device for leaf in placed for device in leaf.sharding.device_set}
    device, *others = devices
    shapes = [repr(jax.typeof(leaf)) for leaf in leaves]
    path = (
        None
        if others
        else program_cache.path_for(function.__name__, device, function, static, hasty, structure, shapes)
    )
    if path is not None and (compiled := program_cache.load(path, device)) is not None:
        return compiled
    lowered = jax.jit(function, static_argnums=range(len(static))).lower(*static, *example)
    options = _CPU_OPTIONS | (_HASTY if hasty else {})
    try:
        compiled = lowered.compile(options if device.platform == "cpu" else None)
    except jax.errors.JaxRuntimeError as error:  # XLA's options and passes change between releases
        compiled = lowered.compile()
        warnings.warn(f"This JAX refused jaxcount's compiler options, so it will run slower: {error}", stacklevel=1)
    if path is not None:
        program_cache.save(path, compiled)
    return compiled


def call(function: Callable[..., Any], static: tuple[Any, ...], *arguments: Any, hasty: bool = False) -> Any:
    """Run a function compiled, and fetch its results."""
    return jax.device_get(program(function, static, *arguments, hasty=hasty)(*arguments))
