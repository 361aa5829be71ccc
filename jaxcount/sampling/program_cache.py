"""Compiled programs on disk.

JAX's own cache is keyed on the traced program, and tracing takes longer than most fits. This one is keyed on the
package's source, the arguments' shapes and the machine, so a hit traces nothing.
"""

import hashlib
import io
import os
import pickle
import secrets
import zlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable
from jaxlib import xla_client

_MOST_FILES = 500
_OWN_AND_PINNED = ("jaxcount", "jax", "jaxlib", "numpyro", "builtins", "copyreg")
_TRACING_FLAGS = (
    "jax_enable_x64",
    "jax_default_matmul_precision",
    "jax_default_prng_impl",
    "jax_threefry_partitionable",
)
_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
# Read at import, so that it describes the code that is running even if the package is then upgraded.
SOURCE_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()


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


class _Description(pickle.Pickler):
    """Names functions and classes, and refuses a user's own, whose source could change unseen."""

    fast = True  # so that the bytes do not depend on which equal objects are the same object

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, type | FunctionType) and part.__module__.partition(".")[0] not in _OWN_AND_PINNED:
            raise pickle.PicklingError(part)
        return NotImplemented


@cache
def _platform(device: Any) -> tuple[Any, ...]:
    """The topology holds a processor's instruction sets, which differ between machines that share a home folder."""
    versions = [version(name) for name in ("jax", "jaxlib", "numpy", "numpyro", "optax")]
    topology = xla_client.get_topology_for_devices([device]).fingerprint()
    return versions, device.client.platform_version, device.device_kind, device.id, topology


def path_for(name: str, device: Any, *identity: Any) -> Path | None:
    """Where the program that `identity` describes is kept, if it can be."""
    if (folder := cache_folder()) is None:
        return None
    flags = [getattr(jax.config, flag) for flag in _TRACING_FLAGS], os.environ.get("XLA_FLAGS")
    described = io.BytesIO()
    try:
        _Description(described).dump((SOURCE_DIGEST, _platform(device), flags, identity))
    except (pickle.PicklingError, AttributeError, jax.errors.JaxRuntimeError):
        return None
    return folder / f"{name.strip('_')}-{hashlib.sha256(described.getvalue()).hexdigest()}.program"


def load(path: Path, device: Any) -> jax.stages.Compiled | None:
    try:
        content = zlib.decompress(path.read_bytes())  # its checksum catches a damaged file
        if b"lapack_" in content:  # JAX links LAPACK only when it lowers a call to it
            jax.jit(jax.lax.linalg.cholesky).lower(np.eye(1, dtype=np.float32))
        code, inputs, outputs = pickle.loads(content)
        return serialize_executable.deserialize_and_load(code, inputs, outputs, device.client, [device])
    except Exception:  # whatever is wrong with an entry, compiling again mends it
        return None


def save(path: Path, compiled: jax.stages.Compiled) -> None:
    draft = path.with_suffix(f".{secrets.token_hex(4)}.program")
    with suppress(Exception):  # a full disk, say, must not stop a fit
        draft.write_bytes(zlib.compress(pickle.dumps(serialize_executable.serialize(compiled)), 1))
        draft.replace(path)
        for oldest in sorted(path.parent.glob("*-*.program"), key=os.path.getmtime)[:-_MOST_FILES]:
            oldest.unlink()
