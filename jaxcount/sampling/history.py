"""The draws of a run so far, within a memory budget."""

from concurrent.futures import Future
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from jaxcount.model.arrays import Array
from jaxcount.runtime.devices import meanwhile
from jaxcount.sampling.samplers import Step

Tree = TypeVar("Tree")
_MOST_KEPT = 4000  # per chain, when the run chooses its own length
Rows = tuple[np.ndarray, np.ndarray]  # α and the packed rest, each chains × rows × ...


def _arrived(block: Rows | Future[Rows]) -> Rows:
    return block.result() if isinstance(block, Future) else block


class Thinned(NamedTuple):
    """Every `stride`th of a series of rows. The stride doubles whenever too many pile up."""

    blocks: tuple[Rows | Future[Rows], ...] = ()  # some may still be on their way from a GPU
    seen: int = 0
    stride: int = 1

    def add(self, log_degree: Array, packed: Array, count: int, width: int, most: float) -> "Thinned":
        """Of the first `count` rows, and of α's first `width` columns."""
        rows = slice(-self.seen % self.stride, count, self.stride)

        def fetch() -> Rows:
            block = np.asarray(log_degree)[:, rows, :width], np.asarray(packed)[:, rows]
            return block if self.stride == 1 else (block[0].copy(), block[1].copy())

        block = fetch() if isinstance(log_degree, np.ndarray) else meanwhile(fetch)
        kept = Thinned((*self.blocks, block), self.seen + count, self.stride)
        if kept.seen <= most * self.stride:
            return kept
        log_degree, packed = kept.whole()
        return Thinned(((log_degree[:, ::2].copy(), packed[:, ::2].copy()),), kept.seen, 2 * self.stride)

    def arrived(self) -> "Thinned":
        return self._replace(blocks=tuple(map(_arrived, self.blocks)))

    def whole(self) -> Rows:
        first, *others = blocks = [_arrived(block) for block in self.blocks]
        if not others:
            return first
        log_degree, packed = (np.concatenate(parts, axis=1) for parts in zip(*blocks, strict=True))
        return log_degree, packed

    def joined(self) -> "Thinned":
        return self._replace(blocks=(self.whole(),)) if self.blocks else self


class History(NamedTuple):
    """All that a run has done, so that it can go on from here. It is replaced whole, so Ctrl-C never tears it."""

    carry: object
    sweeps: int = 0  # warm-up included
    goal: int = 0  # the number of sweeps after warm-up at which convergence is next checked
    kept: Thinned = Thinned()
    snapshots: Thinned = Thinned()  # of every respondent, if the kept draws lack some or their scores
    latest: Array | None = None  # every respondent's α
    moments: tuple[Array, ...] | None = None  # chains × respondents: sums of α and of its square
    counts: dict[str, np.ndarray] | None = None

    def after(
        self, step: Step, count: int, width: int, fixed_length: bool, snapshot: Array | None, most_snapshots: float
    ) -> "History":
        """Take in a chunk of `count` sweeps, of which the first `width` columns of α are real; and its last state."""
        chunk, snapshots, moments = step.chunk, self.snapshots, None
        latest = step.parameters.log_degree
        kept = self.kept.add(chunk.log_degree, chunk.packed, count, width, np.inf if fixed_length else _MOST_KEPT)
        if snapshot is not None:
            whole, packed = np.asarray(snapshot), np.asarray(chunk.packed)
            snapshots = snapshots.add(whole[:, None], packed[:, count - 1 : count], 1, whole.shape[1], most_snapshots)
        if chunk.moments is not None and self.latest is not None:
            latest, (moved, squared) = jax.device_get((latest, chunk.moments))
            origin = np.asarray(self.latest, float)
            moments = moved + count * origin, squared + origin * (2 * moved + count * origin)
        return History(
            step.carry,
            self.sweeps + count,
            self.goal,
            kept,
            snapshots,
            latest,
            _added(self.moments, moments),
            _added(self.counts, step.counts),
        )


def _added(total: Tree | None, more: Tree) -> Tree:
    return more if total is None else jax.tree.map(np.add, total, more)
