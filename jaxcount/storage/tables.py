"""Tables as CSV files, in which users' text stays text."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

# What a spreadsheet would run as a formula. Apostrophes already in front are matched too, so that escaping can be
# undone.
_FORMULA = r"'*[\s]*[=+@\-]|'*[\t\r]"
_NUMBER = r"-\d+(?:\.\d+)?"
_TEXT_COLUMNS = (
    "id",
    "group",
    "label",
    "kind",
    "covariate",
    "by",
    "level",
    "domain",
    "of",
    "model",
    "term",
    "answer",
    "other_group",
    "compares",
    "sex",
    "wave",
    "from",
    "to",
)


def as_cell(texts: pd.Series) -> pd.Series:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    texts = texts.astype("str")
    return texts.mask(texts.str.match(_FORMULA) & ~texts.str.fullmatch(_NUMBER), "'" + texts)


def _to_ten_digits(numbers: pd.Series) -> pd.Series:
    """As text. Formatting them one at a time would take seconds for a million respondents."""
    values = numbers.to_numpy(float, na_value=np.nan)
    with np.errstate(all="ignore"):
        decimals = 9 - np.floor(np.log10(np.abs(values)))
        up, down = 10 ** np.maximum(decimals, 0), 10 ** np.maximum(-decimals, 0)
        rounded = np.round(values * up / down) / up * down
    rounded = pa.array(np.where(np.isfinite(rounded), rounded, values), from_pandas=True)
    return pd.Series(rounded.cast(pa.string()), numbers.index, dtype="str")


def as_csv(table: pd.DataFrame) -> bytes:
    texts = {name: as_cell(column) for name, column in table.items() if column.dtype.kind not in "fiub"}
    texts |= {name: _to_ten_digits(column) for name, column in table.items() if column.dtype.kind == "f"}
    header = as_cell(table.columns.to_series()).tolist()
    return table.assign(**texts).to_csv(index=False, header=header).encode()


def write_table(path: Path, table: pd.DataFrame) -> None:
    path.write_bytes(as_csv(table))


def read_table(path: Path) -> pd.DataFrame:
    return from_csv(path.read_bytes())


def from_csv(content: bytes) -> pd.DataFrame:
    names = pd.read_csv(io.BytesIO(content), nrows=0).columns
    texts = [name for name in names if name in _TEXT_COLUMNS]
    blanks = {name: [""] for name in names if name not in texts}
    table = pd.read_csv(io.BytesIO(content), dtype=dict.fromkeys(texts, "str"), keep_default_na=False, na_values=blanks)
    for name, column in table.items():
        if column.dtype.kind not in "fiub" and len(column):
            table[name] = column.mask(column.str.match(f"'(?:{_FORMULA})"), column.str[1:])
    return table
