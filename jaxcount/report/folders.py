"""Writing output folders: whole or not at all, and never over anything but an earlier output of the same kind."""

import glob
import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxcount.errors import InputError, listing
from jaxcount.privacy import PRIVATE_FILES

FORMAT_VERSION = 2
RECORD = "run.json"
_SYSTEM_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}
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
)


def read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_text("utf-8"))
        version, _ = int(record["format_version"]), record["kind"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder}: this is not a run folder, as it has no readable {RECORD}. Give an --out of `jaxcount fit`."
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(f"{folder}: written by a later jaxcount (format {version}). Upgrade to open it.")
    return record


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _foreign(folder: Path, kind: str | None) -> list[Path]:
    """What the folder holds that no run of this kind wrote."""
    try:
        record = read_record(folder)
    except InputError:
        record = {}
    own = set(record.get("files", ())) | {RECORD} if record and kind in (None, record.get("kind")) else set()
    edited = [
        name
        for name, digest in record.get("sha256", {}).items()
        if (folder / name).is_file() and digest_of(folder / name) != digest
    ]
    own -= set(edited)
    found = []
    for entry in sorted(folder.iterdir()):
        if entry.is_dir() and (entry / RECORD).exists() and entry.name in own:
            found += _foreign(entry, None)
        elif entry.is_dir() and own:
            found += [
                file
                for file in entry.rglob("*")
                if file.relative_to(folder).as_posix() not in own and file.name not in _SYSTEM_FILES
            ]
        elif entry.name not in own | _SYSTEM_FILES:
            found.append(entry)
    return found


def require_replaceable(folder: Path, kind: str) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a new folder.")
    if folder.exists() and (foreign := _foreign(folder, kind)):
        names = listing(file.relative_to(folder) for file in foreign)
        raise InputError(
            f"{folder} holds files that no earlier `{kind}` wrote ({names}), so it is left alone. Give "
            "--out a new folder."
        )
    if folder.resolve() == Path.cwd():
        raise InputError(f"{folder} is the current folder, which cannot be replaced. Give --out a folder inside it.")
    parent = next(parent for parent in folder.resolve().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"{folder}: cannot write in {parent}. Give --out a folder that you may write to.")


def beside(folder: Path, ending: str) -> Path:
    """A hidden path next to the folder, and so on the same disk."""
    folder = folder.resolve()
    return folder.with_name(f".{folder.name}.{ending}")


@contextmanager
def _closed_to_others(draft: Path) -> Iterator[None]:
    """A new folder that opens to other users only once its files about respondents are closed to them."""
    draft.mkdir(parents=True)
    usual = draft.stat().st_mode
    _set_mode(draft, usual & ~0o077)
    yield
    for file in (draft / name for name in PRIVATE_FILES if (draft / name).exists()):
        close_to_others(file)
    _set_mode(draft, usual)


def close_to_others(file: Path) -> None:
    _set_mode(file, 0o600)


def _set_mode(path: Path, mode: int) -> None:
    with suppress(PermissionError):  # a memory stick or a network drive may have no modes
        path.chmod(mode)


@contextmanager
def replacing(folder: Path, kind: str) -> Iterator[Path]:
    """An empty folder to fill, which then takes this one's place."""
    require_replaceable(folder, kind)
    token = secrets.token_hex(4)
    draft, old = beside(folder, f"new-{token}"), beside(folder, f"old-{token}")
    try:
        with _closed_to_others(draft):
            yield draft
        require_replaceable(folder, kind)
        target = folder.resolve()
        if target.exists():
            shutil.copymode(target, draft)
            target.rename(old)
        try:
            draft.rename(target)
        except BaseException:
            if old.exists():
                old.rename(target)
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    # Also those that a killed run left behind, which hold respondents' answers.
    for ending in ("old", "new"):
        for superseded in target.parent.glob(f".{glob.escape(target.name)}.{ending}-{'[0-9a-f]' * len(token)}"):
            shutil.rmtree(superseded, ignore_errors=True)


@contextmanager
def adding_to(folder: Path) -> Iterator[Path]:
    """An empty folder whose files then join an existing run, each in one step."""
    record, draft = read_record(folder), beside(folder, f"new-{secrets.token_hex(4)}")
    if not os.access(folder, os.W_OK) or not os.access(draft.parent, os.W_OK):
        raise InputError(f"{folder}: cannot write here. Copy the run to a folder that you may write to.")
    try:
        with _closed_to_others(draft):
            yield draft
        added = _files_in(draft)
        if theirs := [name for name in added if name not in record["files"] and (folder / name).exists()]:
            raise InputError(f"{folder} holds your own {listing(theirs)}, which is left alone. Move it, and try again.")
        write_json(draft / RECORD, record | {"files": sorted({*record["files"], *added})})
        for name in (RECORD, *added):
            (folder / name).parent.mkdir(exist_ok=True)
            (draft / name).replace(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _files_in(folder: Path) -> list[str]:
    """Files, and the names of folders that have a record of their own."""
    names = []
    for entry in sorted(folder.iterdir()):
        plain = entry.is_dir() and not (entry / RECORD).exists()
        names += [f"{entry.name}/{name}" for name in _files_in(entry)] if plain else [entry.name]
    return names


def write_record(folder: Path, kind: str, record: dict[str, Any]) -> None:
    """Written last, with a list of all else in the folder."""
    write_json(folder / RECORD, {"format_version": FORMAT_VERSION, "kind": kind, "files": _files_in(folder), **record})


def write_json(path: Path, content: Any) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {str(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple | np.ndarray):
            return [plain(item) for item in value]
        value = value.item() if isinstance(value, np.generic) else value
        return None if isinstance(value, float) and not np.isfinite(value) else value

    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    draft.write_text(json.dumps(plain(content), indent=1, ensure_ascii=False, default=str) + "\n", "utf-8")
    draft.replace(path)


def as_cell(texts: pd.Series) -> pd.Series:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    texts = texts.astype("str")
    return texts.mask(texts.str.match(_FORMULA) & ~texts.str.fullmatch(_NUMBER), "'" + texts)


def write_table(path: Path, table: pd.DataFrame) -> None:
    texts = {name: as_cell(column) for name, column in table.items() if column.dtype.kind not in "fiub"}
    table.assign(**texts).to_csv(
        path, index=False, float_format="%.10g", header=as_cell(table.columns.to_series()).tolist()
    )


def read_table(path: Path) -> pd.DataFrame:
    names = pd.read_csv(path, nrows=0).columns
    texts = [name for name in names if name in _TEXT_COLUMNS]
    blanks = {name: [""] for name in names if name not in texts}
    table = pd.read_csv(path, dtype=dict.fromkeys(texts, "str"), keep_default_na=False, na_values=blanks)
    for name, column in table.items():
        if column.dtype.kind not in "fiub" and len(column):
            table[name] = column.mask(column.str.match(f"'(?:{_FORMULA})"), column.str[1:])
    return table


def file_name(text: str) -> str:
    """Users' text as part of a file name."""
    return re.sub(r"[^\w=,.-]+", "-", text).strip(".-")[:80]
