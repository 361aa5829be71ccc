"""Compiling: once per shape in a session, and once per user through a cache on disk."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
_lock, _compiling = threading.Lock(), [0]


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
def _open_disk_cache() -> bool:
    """Switch on JAX's cache, unless the user has set one up."""
    if jax.config.jax_compilation_cache_dir is not None or (folder := cache_folder()) is None:  # type: ignore[attr-defined]
        return False
    from jax.experimental.compilation_cache import compilation_cache

    compilation_cache.set_cache_dir(str(folder))
    compilation_cache.reset_cache()
    return True


@contextmanager
def _saving_to_disk() -> Iterator[None]:
    """Only our own programs are saved. The user's may hold their data as constants."""

    def count(change: int) -> None:
        with _lock:
            _compiling[0] += change
            if _open_disk_cache():
                jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0 if _compiling[0] else math.inf)

    count(1)
    try:
        yield
    finally:
        count(-1)


def _layout(leaf: Any) -> tuple[Any, ...]:
    return jax.typeof(leaf), leaf.sharding if isinstance(leaf, jax.Array) else None


def program(function: Callable[..., Any], static: tuple[Any, ...], *example: Any) -> Callable[..., Any]:
    """`function(*static, *arguments)`, compiled for arguments like the example."""
    leaves, structure = jax.tree.flatten(example)
    key = function, static, structure, tuple(map(_layout, leaves)), jax.config.jax_default_device  # type: ignore[attr-defined]
    if key not in _programs:
        if len(_programs) >= _MOST_PROGRAMS:
            _programs.clear()
        lowered = jax.jit(function, static_argnums=range(len(static))).lower(*static, *example)
        with _saving_to_disk():
            _programs[key] = lowered.compile(_CPU_OPTIONS)
    return _programs[key]


def call(function: Callable[..., Any], static: tuple[Any, ...], *arguments: Any) -> Any:
    """Run a function compiled, and fetch its results."""
    return jax.device_get(program(function, static, *arguments)(*arguments))
