"""One writer to a folder at a time. The system lifts a lock when its process dies, so none is ever stale."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxcount.errors import InputError

_PAUSE = 0.05  # seconds
_held: dict[tuple[int, int, Path], bool] = {}  # by process and thread


def beside(folder: Path, ending: str) -> Path:
    """A hidden path next to the folder, and so on the same disk."""
    folder = folder.resolve()
    return folder.with_name(f".{folder.name}.{ending}")


@contextmanager
def claimed(folder: Path, patience: float = 0) -> Iterator[bool]:
    """Waits this many seconds for another writer. Yields false where the disk has no locks, and so nothing is sure."""
    path = beside(folder, "lock")
    key = os.getpid(), threading.get_ident(), path
    if key in _held:
        yield _held[key]
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + patience
    while True:
        try:
            descriptor = _locked(path)
            break
        except BlockingIOError:
            if time.monotonic() >= deadline:
                advice = "Wait for it to end, or give --out another folder."
                raise InputError(f"{folder}: another jaxcount is writing here. {advice}") from None
            time.sleep(_PAUSE)
    _held[key] = descriptor is not None
    try:
        yield _held[key]
    finally:
        del _held[key]
        with suppress(OSError):
            path.unlink()
        if descriptor is not None:
            os.close(descriptor)


def _locked(path: Path) -> int | None:
    try:
        import fcntl
    except ImportError:
        return None
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            if isinstance(error, BlockingIOError):
                raise
            return None
        with suppress(FileNotFoundError):  # its last holder may have removed it since it was opened
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
        os.close(descriptor)
