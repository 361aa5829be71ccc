"""Building a `Table` from answers, on the host."""

import math
from typing import Any

import jax
import numpy as np

from jaxcount.model.families.base import Family, Kind
from jaxcount.model.table import Answers, DenseCells, ListedCells, Patterns, Table, Tiles

_NARROW_RANGE = 8  # wider ranges are listed apart, as the widest in a list sets the work for all


def rounded_up(size: int, steps_per_doubling: int, smallest: int) -> int:
    step = 2 ** max(size - 1, 1).bit_length() // (2 * steps_per_doubling)
    step = max(step, smallest)
    return max(-(-size // step), 1) * step


def padded(values: np.ndarray, *shape: int) -> np.ndarray:
    """The values with zeros added along the leading axes, up to this shape."""
    widths = [(0, want - have) for want, have in zip(shape, values.shape, strict=False)]
    return np.pad(values, widths + [(0, 0)] * (values.ndim - len(shape)))


def lay_out(
    family: Family,
    answers: Answers,
    covariates: np.ndarray,
    *,
    group_covariates: bool,
    dense: bool,
    round_shapes: bool,
    dtype: Any,
) -> Table:
    """Arrange a survey. The arrays stay on the host until a caller places them."""
    n, k = answers.low.shape
    rows = rounded_up(n, 4, 64) if round_shapes else n
    columns = rounded_up(k, 8, 8) if round_shapes else k
    answered, exact = answers.answered, answers.exact
    x = covariates if group_covariates else covariates[:, :0]
    latent = family.given_latent is not None
    first_listed = (family.given_latent or family).first_listed_count
    linear = first_listed is not None
    ties = np.where(exact & linear, answers.low, 0)
    patterns = _patterns(answered & linear, x, rows, columns, dense or latent or not linear)

    cells: list[ListedCells | DenseCells] = []
    for kind, chosen in _cell_sets(first_listed, answers, dense):
        if dense or kind == "zero":
            low = padded(np.where(chosen, answers.low, 0), rows, columns)
            high = low if kind != "closed" else padded(np.where(chosen, answers.high, 0), rows, columns)
            cells.append(DenseCells(low, high, padded(chosen, rows, columns), kind))  # type: ignore[arg-type]
        else:
            cells.append(_listed(kind, chosen, answers, patterns if x.shape[1] or latent else None, columns))

    counts, repeats = np.unique(ties[ties > 1], return_counts=True)
    table: Any = (
        padded(np.ones(n, bool), rows),
        padded(np.ones(k, bool), columns),
        padded(covariates, rows),
        patterns,
        tuple(cells),
        padded(answered.sum(0).astype(float), columns),
        padded((answers.low > 0).sum(0).astype(float), columns),
        padded(ties.sum(1, dtype=float), rows),
        padded(ties.sum(0, dtype=float), columns),
        padded(ties.T @ x if x.shape[1] else np.zeros((k, 0)), columns),
        np.array(-sum(times * math.lgamma(count + 1) for count, times in zip(counts, repeats, strict=True)), float),
        padded(ties, rows, columns) if latent else None,
        padded(answers.low.max(1), rows) if family.bounded else None,
    )
    return with_dtype(Table(*table), dtype)


def with_dtype(tree: Any, dtype: Any) -> Any:
    """Host arrays with every float in one precision, and every index in 32 bits."""

    def convert(leaf: Any) -> np.ndarray:
        array = np.asarray(leaf)
        return array.astype({"f": dtype, "i": np.int32}.get(array.dtype.kind, array.dtype), copy=False)

    return jax.tree.map(convert, tree)


def _cell_sets(first_listed: float | None, answers: Answers, dense: bool) -> list[tuple[Kind, np.ndarray]]:
    closed = answers.of_kind("closed")
    narrow = closed if dense else closed & (answers.high - answers.low <= _NARROW_RANGE)
    sets: list[tuple[Kind, np.ndarray]] = [
        ("zero", (answers.high == 0) & (first_listed is None and not dense)),
        ("exact", answers.exact & (answers.low >= (first_listed or (0 if dense else 1)))),
        ("closed", narrow),
        ("closed", closed & ~narrow),
        ("open", answers.of_kind("open")),
    ]
    return [(kind, chosen) for kind, chosen in sets if chosen.any()]


def _tiles(respondent: np.ndarray, segment: np.ndarray, limits: tuple[int, int] | None = None) -> Any:
    """Tiles from entries sorted by segment. Limits on the numbers of entries and segments fix their shape."""
    sizes = np.bincount(segment)
    entries = limits[0] if limits else len(segment)
    height = 16 if entries <= 2**17 else 128  # tall tiles keep long float32 sums accurate
    tiles_each = -(-sizes // height)
    if limits:
        count = -(-entries // height) + limits[1]
    else:
        count = rounded_up(int(tiles_each.sum()), 2 if height == 16 else 16, 32)
    shift = height * (np.cumsum(tiles_each) - tiles_each) - (np.cumsum(sizes) - sizes)
    place = np.arange(len(segment)) + shift[segment]
    # Padding points at many respondents, as repeated additions to one would wait for each other.
    members, used = np.arange(count * height) % (respondent.max() + 1), np.zeros(count * height, bool)
    members[place], used[place] = respondent, True
    owner = padded(np.repeat(np.arange(len(sizes)), tiles_each), count)
    return Tiles(members.reshape(count, height).T.copy(), used.reshape(count, height).T.copy(), owner)  # type: ignore[arg-type]


def _listed(kind: Kind, chosen: np.ndarray, answers: Answers, patterns: Any, columns: int) -> ListedCells:
    group, respondent = np.nonzero(chosen.T)
    tiles = _tiles(respondent, group)
    where = tiles.respondent, tiles.segment
    low: Any = np.where(tiles.used, answers.low[where], 0)
    high: Any = np.where(tiles.used, answers.high[where], 0) if kind == "closed" else low
    slot = None
    if patterns is not None:
        pattern = tiles.respondent if patterns.of_respondent is None else patterns.of_respondent[tiles.respondent]
        slot = pattern * columns + tiles.segment
    return ListedCells(low, high, tiles, slot, kind)


def _patterns(asked: np.ndarray, x: np.ndarray, rows: int, columns: int, dense: bool) -> Any:
    if not dense:
        signature = np.hstack([np.packbits(asked, axis=1), np.ascontiguousarray(x, float).view(np.uint8)])
        whole_rows = np.ascontiguousarray(signature).view(f"V{signature.shape[1]}").ravel()
        _, first, pattern = np.unique(whole_rows, return_index=True, return_inverse=True)
        count = rounded_up(len(first), 1, 16)
        if 4 * count <= rows:
            order = np.argsort(pattern, kind="stable")
            members = _tiles(order, pattern[order], (rows, count))
            shared: Any = padded(asked[first], count, columns).astype(float), padded(x[first], count)
            return Patterns(shared[0], shared[1], padded(pattern, rows), members)  # type: ignore[arg-type]
    own: Any = padded(asked, rows, columns).astype(np.float32), padded(x, rows)
    return Patterns(own[0], own[1], None, None)
