"""Compiled programs on disk.

JAX's own cache is keyed on the traced program, and tracing takes longer than most fits. This one is keyed on the
source that is traced, the arguments' shapes and the machine, so a hit traces nothing. It rests on names that JAX
does not promise to keep, so they are imported where a failure only turns it off.
"""

import hashlib
import io
import os
import pickle
import re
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

_MOST_FILES = 500
_OWN_AND_PINNED = ("jaxcount", "jax", "jaxlib", "numpyro", "builtins", "copyreg")
_KERNEL_FOLDERS = ("model", "sampling")


def source_digests(package: Path) -> tuple[str, str]:
    """Of the kernel, which decides the draws; and of all that can be traced, which adds any file that compiles."""
    kernel, traced = hashlib.sha256(), hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        source, in_kernel = path.read_bytes(), path.relative_to(package).parts[0] in _KERNEL_FOLDERS
        if in_kernel:
            kernel.update(source)
        if in_kernel or re.search(rb" jax\b", source) or b"runtime.programs" in source:
            traced.update(source)
    return kernel.hexdigest(), traced.hexdigest()


# Read at import, so that they describe the code that is running even if the package is then upgraded.
KERNEL_DIGEST, TRACED_DIGEST = source_digests(Path(__file__).parents[1])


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

    def reducer_override(self, part: object) -> Any:
        if isinstance(part, type | FunctionType) and part.__module__.partition(".")[0] not in _OWN_AND_PINNED:
            raise pickle.PicklingError(part)
        return NotImplemented


@cache
def _platform(device: jax.Device) -> tuple[object, ...]:
    """The topology holds a processor's instruction sets, which differ between machines that share a home folder."""
    from jaxlib import xla_client

    versions = [version(name) for name in ("jax", "jaxlib", "numpy", "numpyro", "optax")]
    topology = xla_client.get_topology_for_devices([device]).fingerprint()
    return versions, device.client.platform_version, device.device_kind, device.id, topology


def path_for(name: str, device: jax.Device, *identity: object) -> Path | None:
    """Where the program that `identity` describes is kept, if it can be."""
    if (folder := cache_folder()) is None:
        return None
    described = io.BytesIO()
    try:
        _Description(described).dump((TRACED_DIGEST, _platform(device), os.environ.get("XLA_FLAGS"), identity))
    except Exception:
        return None
    return folder / f"{name.strip('_')}-{hashlib.sha256(described.getvalue()).hexdigest()}.program"


def load(path: Path, device: jax.Device) -> jax.stages.Compiled | None:
    try:
        from jax.experimental import serialize_executable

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
        from jax.experimental import serialize_executable

        draft.write_bytes(zlib.compress(pickle.dumps(serialize_executable.serialize(compiled)), 1))
        draft.replace(path)
        for oldest in sorted(path.parent.glob("*-*.program"), key=os.path.getmtime)[:-_MOST_FILES]:
            oldest.unlink()
    drop(draft)


def drop(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
