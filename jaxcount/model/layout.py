"""Building a `Table` from answers, on the host."""

import math
from typing import Any

import jax
import numpy as np

from jaxcount.model.answers import Answers, Kind
from jaxcount.model.families.base import Family
from jaxcount.model.table import DenseCells, ListedCells, Patterns, Table, Tiles

LONG_LIST = 2**17  # cells; past this, sweeps take longer than compiling
_HEIGHT, _PAGE = 16, 32  # cells in a tile, and tiles in a page
_NEIGHBOURS = 4096  # respondents whose cells are listed together, so that their values stay in a core's cache
_NARROW_RANGE = 8  # wider ranges are listed apart, as the widest in a list sets the work for all


def rounded_up(size: int, steps_per_doubling: int, smallest: int) -> int:
    step = 2 ** max(size - 1, 1).bit_length() // (2 * steps_per_doubling)
    step = max(step, smallest)
    return max(-(-size // step), 1) * step


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """Up to `most` distinct indices under `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int32)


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
    rows = rounded_up(n, 4 if n < 2**15 else 32, 64) if round_shapes else n
    columns = rounded_up(k, 8, 8) if round_shapes else k
    answered, exact = answers.answered, answers.exact
    x = covariates if group_covariates else covariates[:, :0]
    latent = family.given_latent is not None
    cell_family = family.given_latent or family
    linear = cell_family.first_listed_count is not None
    ties = np.where(exact & linear, answers.low, 0)
    patterns = _patterns(answered & linear, x, rows, columns, dense or latent or not linear)

    cells: list[ListedCells | DenseCells] = []
    for kind, chosen in _cell_sets(cell_family, answers, dense):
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


def _cell_sets(family: Family, answers: Answers, dense: bool) -> list[tuple[Kind, np.ndarray]]:
    first_listed, closed = family.first_listed_count, answers.of_kind("closed")
    exact = answers.exact & (answers.low >= (first_listed or (0 if dense else 1)))
    small = exact & (answers.low <= family.last_small_count) & (not dense and exact.sum() > LONG_LIST)
    narrow = closed if dense else closed & (answers.high - answers.low <= _NARROW_RANGE)
    sets: list[tuple[Kind, np.ndarray]] = [
        ("zero", (answers.high == 0) & (first_listed is None and not dense)),
        ("small", small),
        ("exact", exact & ~small),
        ("closed", narrow),
        ("closed", closed & ~narrow),
        ("open", answers.of_kind("open")),
    ]
    return [(kind, chosen) for kind, chosen in sets if chosen.any()]


def _tiles(respondent: np.ndarray, segment: np.ndarray, height: int, limits: tuple[int, int] | None = None) -> Any:
    """Tiles from entries in runs of one segment. Limits on the numbers of entries and runs fix their shape."""
    starts = np.flatnonzero(np.diff(segment, prepend=-1))
    sizes = np.diff(starts, append=len(segment))
    tiles_each = -(-sizes // height)
    count = _PAGE * math.ceil((limits[0] / height + limits[1] if limits else tiles_each.sum()) / _PAGE)
    place = np.arange(len(segment)) + np.repeat(height * (np.cumsum(tiles_each) - tiles_each) - starts, sizes)
    # Padding points at many respondents, as repeated additions to one would wait for each other.
    members = np.arange(count * height, dtype=np.int32) % min(respondent.max() + 1, _NEIGHBOURS)
    used = np.zeros(count * height, bool)
    members[place], used[place] = respondent, True
    owner = padded(np.repeat(segment[starts], tiles_each), count).reshape(-1, 1, _PAGE)
    return Tiles(*(part.reshape(-1, _PAGE, height).mT.copy() for part in (members, used)), owner)  # type: ignore[call-arg, arg-type]


def _listed(kind: Kind, chosen: np.ndarray, answers: Answers, patterns: Any, columns: int) -> ListedCells:
    blocks = padded(chosen, _NEIGHBOURS * math.ceil(len(chosen) / _NEIGHBOURS))
    block, group, row = np.nonzero(blocks.reshape(-1, _NEIGHBOURS, chosen.shape[1]).mT)
    tiles = _tiles(block * _NEIGHBOURS + row, group, _HEIGHT)
    where = tiles.respondent, tiles.segment
    low: Any = np.where(tiles.used, answers.low[where], 0)
    high: Any = np.where(tiles.used, answers.high[where], 0) if kind == "closed" else low
    slot = None
    if patterns is not None:
        pattern = tiles.respondent if patterns.of_respondent is None else patterns.of_respondent[tiles.respondent]
        slot = pattern * columns + tiles.segment
    return ListedCells(low, high, tiles, slot, kind)


def with_pages(cells: ListedCells, pages: int) -> ListedCells:
    """The list with unused pages added, which point where its first ones do."""
    longer = jax.tree.map(lambda leaf: np.resize(leaf, (pages, *leaf.shape[1:])), cells)
    longer.used[len(cells.used) :] = False
    return longer


def _patterns(asked: np.ndarray, x: np.ndarray, rows: int, columns: int, dense: bool) -> Any:
    if not dense:
        signature = np.hstack([np.packbits(asked, axis=1), np.ascontiguousarray(x, float).view(np.uint8)])
        whole_rows = np.ascontiguousarray(signature).view(f"V{signature.shape[1]}").ravel()
        _, first, pattern = np.unique(whole_rows, return_index=True, return_inverse=True)
        step = 2 if x.shape[1] else 4  # without covariates a spare pattern costs next to nothing
        count = 16 * step ** math.ceil(math.log(max(len(first) / 16, 1), step))
        if 4 * count <= rows:
            order = np.argsort(pattern, kind="stable")
            height = _HEIGHT if rows < 2**11 * count else 8 * _HEIGHT  # tall tiles keep long float32 sums accurate
            members = _tiles(order, pattern[order], height, (rows, count))
            shared: Any = padded(asked[first], count, columns).astype(float), padded(x[first], count)
            return Patterns(shared[0], shared[1], padded(pattern, rows), members)  # type: ignore[arg-type]
    own: Any = padded(asked, rows, columns).astype(np.float32), padded(x, rows)
    return Patterns(own[0], own[1], None, None)
