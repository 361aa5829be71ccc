"""Opening a table in any supported format."""

import csv
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.config.schema import FileConfig, GroupsTable
from jaxcount.errors import InputError, listing, nearest
from jaxcount.survey import limits
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import as_text, name_key, read_numbers

_HEAD_ROWS = 60  # the header is looked for among these


def read_sheet(path: Path, options: FileConfig, expected: Collection[str] = ()) -> Sheet:
    """Read one table. The expected column names help to find its header, and its place among several tables."""
    reader = _READERS.get(path.suffix.lower(), _read_text)
    try:
        size = path.stat().st_size
        limits.require_within(size, limits.FILE_BYTES, "bytes", str(path))
        if size == 0:
            raise InputError(f"{path}: the file is empty. Save the table again, with a header row.")
        sheet = reader(path, options, {name_key(name) for name in expected})
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}. Paths in a config are relative to the config file.") from None
    except UnicodeError as error:
        raise InputError(f"{path}: not readable as text ({error}). Set `encoding`, or save it as UTF-8.") from None
    except Exception as error:  # each format's library has its own errors for a damaged file
        raise InputError(f"{path}: cannot be read as a {path.suffix} file ({error}). Save it again.") from None
    limits.require_within(len(sheet.names), limits.COLUMNS, "columns", sheet.source)
    return sheet.keep(~sheet.cells.index.isin(options.skip_rows))


def _header_row(rows: Sequence[Sequence[Any]], expected: set[str], source: str) -> int:
    """The row with the most expected names, or else the first that is about as full as any and is mostly words."""
    filled = [[text for cell in row if (text := as_text(cell))] for row in rows]
    if not any(filled):
        raise InputError(f"{source}: the file is empty. Save the table again, with a header row.")
    keys = {text: name_key(text) for text in set(itertools.chain(*filled))}
    scores = [(len(expected & {keys[text] for text in row}), len(row) > 1) for row in filled]
    if max(scores)[0]:
        return scores.index(max(scores))
    full = [index for index, row in enumerate(filled) if len(row) > 0.6 * max(map(len, filled))]
    return next((index for index in full if np.isnan(read_numbers(filled[index], False)[0]).mean() > 0.5), full[0])


def _read_text(path: Path, options: FileConfig, expected: set[str]) -> Sheet:
    import chardet
    import clevercsv

    raw = path.read_bytes()
    encoding = options.encoding or chardet.detect(raw, max_bytes=len(raw))["encoding"]
    if encoding is None:
        formats = listing(_READERS, 20)
        raise InputError(f"{path}: this is not a text table. Other formats are known by their endings: {formats}.")
    text = path.read_text(encoding).removeprefix("\ufeff").rstrip("\x1a")
    head = text[:2_000_000].split("\n", _HEAD_ROWS)[:_HEAD_ROWS]
    separator = options.separator
    if separator is None:
        # The header alone: decimal commas and titles would mislead.
        keys = [name_key(line) for line in head]
        header = max(range(len(head)), key=lambda i: (sum(key in keys[i] for key in expected), len(head[i]), -i))
        dialect = clevercsv.Sniffer().sniff(head[header][:2000], delimiters=[",", ";", "\t", "|"])
        separator = (dialect and dialect.delimiter) or ","
    rows = list(itertools.islice(csv.reader(head, delimiter=separator, skipinitialspace=True), _HEAD_ROWS))
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    first = _header_row(rows, expected, str(path))
    names = [as_text(name) for name in next(itertools.islice(reader, first, None))]
    limits.require_within(len(names), limits.COLUMNS, "columns", str(path))
    limits.require_within(text.count("\n") * len(names), 4 * limits.CELLS, "cells", str(path))
    body = text[sum(len(line) + 1 for line in head[: reader.line_num]) :]
    # Categories make sense of repeated values quickly, but only slow down a column of ids.
    sample = [row for row in rows[first + 1 :] if len(row) == len(names)]
    repeats = [len(sample) < 20 or len({row[i] for row in sample}) < len(sample) for i in range(len(names))]
    cells = _split_fields(body, separator, repeats, first + 2, str(path), options)
    return Sheet(str(path), names, cells, {}, False if separator == "," else None, typed=False)


def _split_fields(
    body: str, separator: str, repeats: list[bool], first_row: int, source: str, options: FileConfig
) -> pd.DataFrame:
    """Text cells. No value is interpreted here: "None" is an answer, and 007 an id."""
    import pyarrow as pa
    import pyarrow.csv

    uneven: dict[int, list[str]] = {}
    width, category = len(repeats), pa.dictionary(pa.int32(), pa.string())
    types = {str(position): category if repeated else pa.string() for position, repeated in enumerate(repeats)}
    data = (body.replace(f'{separator} "', f'{separator}"') if '"' in body else body).rstrip("\n").encode() + b"\n"

    def set_aside(row: Any) -> str:
        fields = next(csv.reader([row.text], delimiter=separator, skipinitialspace=True))
        uneven[(row.number or 0) + first_row - 1] = fields
        return "skip"

    def split(threads: bool) -> Any:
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
            pyarrow.csv.ConvertOptions(column_types=types),
        )

    table = split(threads=True)
    if uneven:  # only a single thread can number the rows
        table = split(threads=False)
    numbers = np.arange(first_row, first_row + len(table) + len(uneven))
    regular = numbers[~np.isin(numbers, list(uneven))]
    if uneven:
        checked = {number: row for number, row in uneven.items() if number not in options.skip_rows}
        # In a table of groups it is usual to leave off an unknown size.
        strict = len(table) > 2 and not isinstance(options, GroupsTable)
        _require_fitting(checked, width, strict, f"{separator}\n" in body, source)
        fields = zip(*((row + [""] * width)[:width] for row in uneven.values()), strict=True)
        extra = pa.table(
            [pa.array(column, kind) for column, kind in zip(fields, types.values(), strict=True)], schema=table.schema
        )
        table = pa.concat_tables([table, extra]).take(np.argsort(np.append(regular, list(uneven))))
    cells = table.to_pandas().set_axis(range(width), axis=1).set_axis(numbers)
    if '"' in body:
        _require_closed_quotes(cells, separator, source)
    return cells


def _require_closed_quotes(cells: pd.DataFrame, separator: str, source: str) -> None:
    """A stray quote swallows the rows after it into one cell."""
    row_of_cells = rf"\n(?:[^\n{re.escape(separator)}]*{re.escape(separator)}){{{min(cells.shape[1] - 1, 50)}}}"
    for _, column in cells.items():
        if (swallowing := column.str.contains(row_of_cells)).any():
            number = swallowing.idxmax()
            raise InputError(f'{source}, row {number}: a cell opens a quote (") and never closes it. Remove the quote.')


def _require_fitting(uneven: dict[int, list[str]], width: int, strict: bool, writes_blanks: bool, source: str) -> None:
    """A row of another width may have slipped sideways. Blank cells that are simply left off the end are harmless."""
    short = [number for number, row in uneven.items() if 1 < len(row) < width and _holds_values(row[1:])]
    slipped = short if strict and (writes_blanks or len(short) == 1) else []
    slipped += [number for number, row in uneven.items() if any(map(as_text, row[width:]))]
    if slipped:
        number = min(slipped)
        raise InputError(
            f"{source}, row {number}: has {len(uneven[number])} cells, and the header has {width}. Look for a missing "
            f"or stray separator or quote, or leave the row out with `skip_rows: [{number}]`."
        )


def _holds_values(fields: list[str]) -> bool:
    """As against a footnote that happens to hold a separator."""
    return any(as_text(field)[:1].isdigit() for field in fields)


def _choose(tables: Mapping[str, Callable[[], Sheet]], options: FileConfig, expected: set[str], path: Path) -> Sheet:
    """The table that the config names, or else the only one with the expected columns."""
    if options.sheet is not None:
        if not (named := [name for name in tables if name_key(name) == name_key(options.sheet)]):
            raise InputError(f'{path}: there is no sheet "{options.sheet}". {nearest(options.sheet, tables)}')
        return tables[options.sheet if options.sheet in tables else named[0]]()
    if not tables:
        raise InputError(f"{path}: the file holds no table. Save the answers as one, with a header row.")
    sheets = {name: read() for name, read in tables.items()}
    scores = {name: len(expected & set(map(name_key, sheet.names))) for name, sheet in sheets.items()}
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise InputError(f"{path}: holds several tables ({listing(best)}). Name one, such as `sheet: {best[0]}`.")
    return sheets[best[0]]


def _read_spreadsheet(path: Path, options: FileConfig, expected: set[str]) -> Sheet:
    from python_calamine import CalamineWorkbook

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unzipped = sum(member.file_size for member in archive.infolist())
        limits.require_within(unzipped, limits.SPREADSHEET_BYTES, "bytes, unzipped,", str(path))

    def read(page: Any) -> Sheet:
        source = f'{path}, sheet "{page.name}"'
        rows = page.to_python(skip_empty_area=False)
        first = _header_row(rows[:_HEAD_ROWS], expected, source)
        names = [as_text(name) for name in rows[first]]
        cells = pd.DataFrame(rows[first + 1 :], range(first + 2, len(rows) + 1), range(len(names)), dtype=object)
        return Sheet(source, names, cells, {}, None)

    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        pages = [page for page in map(book.get_sheet_by_name, book.sheet_names) if page.height]
        return _choose({page.name: partial(read, page) for page in pages}, options, expected, path)


def _read_labelled(path: Path, options: FileConfig, expected: set[str]) -> Sheet:
    """Stata and SPSS. Values stay codes, with their labels beside them; declared missing values come back blank."""
    import pyreadstat

    read: Any = {".dta": pyreadstat.read_dta, ".por": pyreadstat.read_por}.get(path.suffix.lower(), pyreadstat.read_sav)
    settings = {"encoding": options.encoding} if options.encoding else {}
    frame, meta = read(str(path), **settings, **({} if read is pyreadstat.read_por else {"user_missing": True}))
    # Declared missing values are kept apart from blanks, which a config may say are zeros.
    for name, ranges in meta.missing_ranges.items():
        declared = np.logical_or.reduce([frame[name].between(span["lo"], span["hi"]) for span in ranges])
        frame[name] = frame[name].astype(object).mask(declared, "NA")
    for name, letters in meta.missing_user_values.items():
        frame[name] = frame[name].astype(object).mask(frame[name].isin(letters), "NA")
    return Sheet.from_frame(frame, str(path), meta.variable_value_labels)


def _read_r(path: Path, options: FileConfig, expected: set[str]) -> Sheet:
    import rdata

    def labelled(values: Any, attributes: Any) -> Any:
        """A column that R's haven package imported from Stata or SPSS."""
        series = pd.Series(values)
        gone = series.isin(np.atleast_1d(attributes.get("na_values", [])))
        if "na_range" in attributes:
            gone |= series.between(*attributes["na_range"])
        labels = attributes.get("labels")
        names = {} if labels is None else dict(zip(labels.values, labels[labels.dims[0]].values, strict=True))
        return pd.array(
            [None if pd.isna(value) else _Labelled(value, names) for value in series.astype(object).mask(gone, "NA")],
            object,
        )

    def factor(codes: Any, attributes: Any) -> Any:
        """The library's own goes cell by cell, which takes a minute on a large file."""
        merged, levels = pd.factorize(np.asarray(attributes["levels"], object))
        return pd.Categorical.from_codes(np.append(-1, merged)[np.ma.filled(codes, 0)], levels)

    own = {"haven_labelled": labelled, "factor": factor, "ordered": factor}
    constructors: Any = {**rdata.conversion.DEFAULT_CLASS_MAP, **own}
    with warnings.catch_warnings(action="ignore"):  # about R classes, such as tibbles, that are data frames anyway
        content = rdata.read_rds(path, constructor_dict=constructors, default_encoding=options.encoding or "utf-8")

    def read(name: str, table: Any) -> Sheet:
        frame = table if isinstance(table, pd.DataFrame) else table.to_pandas()
        labels = {}
        for column in frame.columns[frame.dtypes == "object"]:
            if isinstance(example := next(iter(frame[column].dropna()), None), _Labelled):
                labels[column] = example.labels
                frame[column] = frame[column].map(lambda cell: cell.value, na_action="ignore")
        return Sheet.from_frame(frame, f'{path}, object "{name}"' if name else str(path), labels)

    objects = content if isinstance(content, dict) else {"": content}
    tables = {
        str(name): partial(read, str(name), table)
        for name, table in objects.items()
        if isinstance(table, pd.DataFrame) or len(getattr(table, "dims", ())) == 2  # or a matrix with column names
    }
    return _choose(tables, options, expected, path)


class _Labelled:
    def __init__(self, value: Any, labels: dict[Any, str]) -> None:
        self.value, self.labels = value, labels


def _read_parquet(path: Path, options: FileConfig, expected: set[str]) -> Sheet:
    import pyarrow.parquet

    shape = pyarrow.parquet.read_metadata(path)
    limits.require_within(shape.num_rows * shape.num_columns, 4 * limits.CELLS, "cells", str(path))
    frame = pd.read_parquet(path)
    return Sheet.from_frame(frame.reset_index() if frame.index.name else frame, str(path))


_READERS: dict[str, Callable[[Path, FileConfig, set[str]], Sheet]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), _read_spreadsheet),
    **dict.fromkeys((".dta", ".sav", ".zsav", ".por"), _read_labelled),
    **dict.fromkeys((".rda", ".rdata", ".rds"), _read_r),
    **dict.fromkeys((".parquet", ".pq"), _read_parquet),
}
