"""Spare capacity in a table's lists of cells, so that surveys of like shape share a compiled program.

It holds zeros that are only ever added, so the draws do not depend on how much of it there is. Plain rounding of each
list's length cannot do this: it puts some like surveys on either side of a step.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

import jax

from jaxcount.model.density import Model
from jaxcount.model.layout import LONG_LIST, rounded_up, with_pages
from jaxcount.model.table import ListedCells

# As factors: on a first table, on one that has outgrown it, and the most that is still cheaper than compiling.
_FIRST_MARGIN, _LATER_MARGIN, _MOST_MARGIN = 1.15, 1.5, 2.5
_SPARE_PAGES = 8  # these cost less than the rest of a sweep
_compiled: dict[Hashable, list[list[int]]] = defaultdict(list)
_lock = threading.Lock()


def with_capacity(model: Model) -> Model:
    """The model with its lists as long as those of an earlier one, if they fit; otherwise with room to spare."""
    lists = {index: cells for index, cells in enumerate(model.table.cells) if isinstance(cells, ListedCells)}
    needs = [len(cells.low) for cells in lists.values()]
    if sum(cells.low.size for cells in lists.values()) > LONG_LIST:
        pages = [rounded_up(need, 16, 1) for need in needs]
    else:
        rest = jax.tree.leaves(replace(model, table=model.table._replace(cells=())))
        pages = _shared_lengths((jax.tree.structure(model), *(leaf.shape for leaf in rest)), needs)
    longer = {index: with_pages(lists[index], count) for index, count in zip(lists, pages, strict=True)}
    cells = tuple(longer.get(index, own) for index, own in enumerate(model.table.cells))
    return replace(model, table=model.table._replace(cells=cells))


def _shared_lengths(shape: Hashable, needs: list[int]) -> list[int]:
    with _lock:
        earlier = _compiled[shape]
        for pages in sorted(earlier, key=sum):
            if all(map(int.__le__, needs, pages)) and sum(pages) <= _MOST_MARGIN * sum(needs) + _SPARE_PAGES:
                return pages
        margin = _LATER_MARGIN if earlier else _FIRST_MARGIN
        earlier.append([rounded_up(math.ceil(margin * need), 16, 1) for need in needs])
        return earlier[-1]
