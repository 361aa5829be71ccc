"""Text files: CSV and its relatives."""

import csv
import itertools
import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxcount.config.schema import FileConfig, GroupsTable
from jaxcount.errors import InputError
from jaxcount.survey.formats.finding import HEAD_ROWS, header_row, require_memory
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import as_text, name_key

if TYPE_CHECKING:
    import pyarrow

_LARGE = 1_000_000  # characters; in such a file it pays to parse the answers as numbers


def read_delimited(path: Path, options: FileConfig, expected: set[str]) -> Sheet:
    import chardet

    raw = path.read_bytes()
    lines = raw.count(b"\n")
    require_memory(lines - 1, 1, options, expected, str(path))
    encoding = options.encoding or chardet.detect(raw, max_bytes=len(raw))["encoding"]
    if encoding is None:
        raise InputError(f"{path}: this is not a text table. Other formats are known by endings such as .xlsx or .dta.")
    text = path.read_text(encoding).removeprefix("\ufeff").rstrip("\x1a")
    head = text[:2_000_000].split("\n", HEAD_ROWS)[:HEAD_ROWS]
    separator = options.separator
    if separator is None:
        # The header alone: decimal commas and titles would mislead.
        keys = [name_key(line) for line in head]
        header = max(range(len(head)), key=lambda i: (sum(key in keys[i] for key in expected), len(head[i]), -i))
        separator = _separator_of(head[header][:2000])
    rows = list(itertools.islice(csv.reader(head, delimiter=separator, skipinitialspace=True), HEAD_ROWS))
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    first = header_row(rows, expected, str(path))
    names = [as_text(name) for name in next(itertools.islice(reader, first, None))]
    require_memory(lines - 1, len(names), options, expected, str(path))
    body = text[sum(len(line) + 1 for line in head[: reader.line_num]) :]
    sample = [row for row in rows[first + 1 :] if len(row) == len(names)]
    kinds = [
        _kind([row[at] for row in sample], name_key(name) in expected and len(body) > _LARGE)
        for at, name in enumerate(names)
    ]
    cells = _split_fields(body, separator, kinds, first + 2, str(path), options)
    return Sheet(str(path), names, cells, {}, False if separator == "," else None, typed=False)


def _separator_of(header: str) -> str:
    candidates = [sign for sign in ",;\t|" if sign in header]
    if candidates in ([], [","]):  # the usual case, in which the sniffer's slow import could change nothing
        return ","
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(header, delimiters=candidates)
    return (dialect and dialect.delimiter) or ","


def _kind(sample: list[str], wanted: bool) -> str:
    """How to store a column. Categories make sense of repeated values quickly, but only slow down a column of ids."""
    if len(sample) >= 20 and len(set(sample)) == len(sample):
        return "text"
    return "count" if wanted and all(re.fullmatch("0?|[1-9][0-9]?", text) for text in set(sample)) else "category"


def _split_fields(
    body: str, separator: str, kinds: list[str], first_row: int, source: str, options: FileConfig
) -> pd.DataFrame:
    """Text cells. No value is interpreted here: "None" is an answer, and 007 an id."""
    import pyarrow as pa
    import pyarrow.csv

    uneven: dict[int, list[str]] = {}
    width = len(kinds)
    storage = {"text": pa.string(), "category": pa.dictionary(pa.int32(), pa.string()), "count": pa.int16()}
    types = {str(position): storage[kind] for position, kind in enumerate(kinds)}
    data = (body.replace(f'{separator} "', f'{separator}"') if '"' in body else body).encode()
    data = data if data.endswith(b"\n") and not data.endswith(b"\n\n") else data.rstrip(b"\n") + b"\n"

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        fields = next(csv.reader([row.text], delimiter=separator, skipinitialspace=True))
        uneven[(row.number or 0) + first_row - 1] = fields
        return "skip"

    def split(threads: bool) -> pa.Table:
        uneven.clear()
        return pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=list(types), use_threads=threads, block_size=max(1 << 20, 2000 * width)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values='"' in body,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=[""], check_utf8=False),
        )

    try:
        table = split(threads=True)
    except pa.ArrowInvalid:
        if "count" not in kinds:
            raise
        table = None
    if "count" in kinds and (table is None or uneven or _has_negatives(table, kinds)):
        # Not every answer is a plain count after all.
        return _split_fields(
            body, separator, [kind.replace("count", "category") for kind in kinds], first_row, source, options
        )
    if uneven:  # only a single thread can number the rows
        table = split(threads=False)
    numbers = np.arange(first_row, first_row + len(table) + len(uneven))
    if uneven:
        regular = numbers[~np.isin(numbers, list(uneven))]
        checked = {number: row for number, row in uneven.items() if number not in options.skip_rows}
        # In a table of groups it is usual to leave off an unknown size.
        strict = len(table) > 2 and not isinstance(options, GroupsTable)
        key = "survey.groups_table" if isinstance(options, GroupsTable) else "survey"
        _require_fitting(checked, width, strict, f"{separator}\n" in body, source, key)
        fields = zip(*((row + [""] * width)[:width] for row in uneven.values()), strict=True)
        extra = pa.table(
            [pa.array(column, kind) for column, kind in zip(fields, types.values(), strict=True)], schema=table.schema
        )
        table = pa.concat_tables([table, extra]).take(np.argsort(np.append(regular, list(uneven))))
    columns = (
        _counts(column) if kind == "count" else column.to_pandas().array
        for kind, column in zip(kinds, table.columns, strict=True)
    )
    cells = pd.DataFrame(dict(enumerate(columns)), numbers, copy=False)
    if '"' in body:
        _require_closed_quotes(cells, separator, source)
    return cells


def _has_negatives(table: "pyarrow.Table", kinds: list[str]) -> bool:
    from pyarrow.compute import min as least

    return any(
        kind == "count" and (least(column).as_py() or 0) < 0 for kind, column in zip(kinds, table.columns, strict=True)
    )


def _counts(column: "pyarrow.ChunkedArray") -> pd.Categorical:
    """As categories of text, like any other column, but with no search for the distinct values."""
    values = (column.fill_null(-1) if column.null_count else column).to_numpy()
    return pd.Categorical.from_codes(
        values, dtype=_small_numbers(max(int(values.max(initial=0)), 0) | 63), validate=False
    )


@lru_cache(8)
def _small_numbers(largest: int) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(np.arange(largest + 1).astype(str), dtype=object))


def _require_closed_quotes(cells: pd.DataFrame, separator: str, source: str) -> None:
    """A stray quote swallows the rows after it into one cell."""
    row_of_cells = rf"\n(?:[^\n{re.escape(separator)}]*{re.escape(separator)}){{{min(cells.shape[1] - 1, 50)}}}"
    for _, column in cells.items():
        if (swallowing := column.str.contains(row_of_cells, na=False)).any():
            number = swallowing.idxmax()
            raise InputError(f'{source}, row {number}: a cell opens a quote (") and never closes it. Remove the quote.')


def _require_fitting(
    uneven: dict[int, list[str]], width: int, strict: bool, writes_blanks: bool, source: str, key: str
) -> None:
    """A row of another width may have slipped sideways. Blank cells that are simply left off the end are harmless."""
    short = [number for number, row in uneven.items() if 1 < len(row) < width and _holds_values(row[1:])]
    slipped = short if strict and (writes_blanks or len(short) == 1) else []
    slipped += [number for number, row in uneven.items() if any(map(as_text, row[width:]))]
    if slipped:
        number = min(slipped)
        raise InputError(
            f"{source}, row {number}: has {len(uneven[number])} cells, and the header has {width}. Look for a missing "
            f"or stray separator or quote, or leave the row out with `{key}.skip_rows: [{number}]`."
        )


def _holds_values(fields: list[str]) -> bool:
    """As against a footnote that happens to hold a separator."""
    return any(as_text(field)[:1].isdigit() for field in fields)
