"""Compiling: once per shape in a session, and once per user through a cache on disk."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import jax

# Chains already fill the cores. Splitting each small operation over threads as well only adds hand-overs.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,dot-library-rewriter,library-rewriter"
}
_MOST_PROGRAMS = 200
_programs: dict[Any, Callable[..., Any]] = {}


def cache_folder() -> Path | None:
    """The user's own cache folder, if it is safe: whoever can write there can run code as the user."""
    chosen = os.environ.get("JAXCOUNT_CACHE")
    if chosen in ("", "off"):
        return None
    try:
        folder = Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxcount")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return None
    private = not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return folder if private and os.access(folder, os.W_OK) else None


@cache
def use_disk_cache() -> None:
    """Switch on JAX's cache, unless the user has set one up."""
    if jax.config.jax_compilation_cache_dir is None and (folder := cache_folder()) is not None:  # type: ignore[attr-defined]
        from jax.experimental.compilation_cache import compilation_cache

        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
        compilation_cache.set_cache_dir(str(folder))
        compilation_cache.reset_cache()


def _layout(leaf: Any) -> tuple[Any, ...]:
    return jax.typeof(leaf), leaf.sharding if isinstance(leaf, jax.Array) else None


def program(function: Callable[..., Any], static: tuple[Any, ...], *example: Any) -> Callable[..., Any]:
    """`function(*static, *arguments)`, compiled for arguments like the example."""
    leaves, structure = jax.tree.flatten(example)
    key = function, static, structure, tuple(map(_layout, leaves)), jax.config.jax_default_device  # type: ignore[attr-defined]
    if key not in _programs:
        use_disk_cache()
        if len(_programs) >= _MOST_PROGRAMS:
            _programs.clear()
        lowered = jax.jit(function, static_argnums=range(len(static))).lower(*static, *example)
        _programs[key] = lowered.compile(_CPU_OPTIONS)
    return _programs[key]


def call(function: Callable[..., Any], static: tuple[Any, ...], *arguments: Any) -> Any:
    """Run a function compiled, and fetch its results."""
    return jax.device_get(program(function, static, *arguments)(*arguments))
