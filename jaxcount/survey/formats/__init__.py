"""Opening a table in any supported format. Each reader gives a `Sheet`, and nothing after it knows the format."""

from collections.abc import Callable, Collection
from pathlib import Path

from jaxcount.config.schema import FileConfig
from jaxcount.errors import InputError
from jaxcount.survey import limits
from jaxcount.survey.formats.delimited import read_delimited
from jaxcount.survey.formats.r_data import read_r
from jaxcount.survey.formats.records import read_parquet, read_stata_or_spss
from jaxcount.survey.formats.spreadsheet import read_spreadsheet
from jaxcount.survey.sheet import Sheet
from jaxcount.survey.text import name_key

_READERS: dict[str, Callable[[Path, FileConfig, set[str]], Sheet]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), read_spreadsheet),
    **dict.fromkeys((".dta", ".sav", ".zsav", ".por"), read_stata_or_spss),
    **dict.fromkeys((".rda", ".rdata", ".rds"), read_r),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
}


def read_sheet(path: Path, options: FileConfig, expected: Collection[str] = ()) -> Sheet:
    """Read one table. The expected column names help to find its header, and its place among several tables."""
    reader = _READERS.get(path.suffix.lower(), read_delimited)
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
        problem = str(error) or type(error).__name__
        raise InputError(f"{path}: cannot be read as a {path.suffix} file ({problem}). Save it again.") from None
    limits.require_within(len(sheet.names), limits.COLUMNS, "columns", sheet.source)
    return sheet.keep(~sheet.cells.index.isin(options.skip_rows))
