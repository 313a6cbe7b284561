"""A manifest's cells as text, however a spreadsheet saved them."""

import csv
import io
from pathlib import Path

import pandas as pd

from octwave.errors import InputError
from octwave.files import without_formula_guard

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
SYNONYMS = {"patient_id": "patient", "patientid": "patient", "mask": "label", "laterality": "eye"}

Row = dict[str, str]


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_rows(path: Path) -> dict[int, Row]:
    """The filled rows below the header, by the row number that a spreadsheet shows."""
    for grid in _candidate_grids(path):
        cells = [[without_formula_guard(cell.strip()) for cell in row] for row in grid]
        for start, row in enumerate(cells, start=1):
            header = [_column_name(cell) for cell in row]
            if "image" in header:
                return _rows_under(path, header, dict(enumerate(cells[start:], start=start + 1)))
    raise InputError(f"{path} has no column named image; head the column of scan files with that word")


def resolve(manifest: Path, cell: str) -> Path:
    """The file that a cell names, relative to the manifest and with either kind of slash."""
    return (manifest.parent / Path(cell.replace("\\", "/")).expanduser()).absolute()


def _column_name(cell: str) -> str:
    name = "_".join(cell.casefold().replace("-", " ").split())
    return SYNONYMS.get(name, name)


def _rows_under(path: Path, header: list[str], lines: dict[int, list[str]]) -> dict[int, Row]:
    for name in ("image", "label", "patient", "split", "eye", "date"):
        if header.count(name) > 1:
            raise InputError(f"{path} has two columns for {name}; remove or rename one")
    rows = {}
    for number, line in lines.items():
        if any(line[len(header) :]):
            raise InputError(
                f"{path}, row {number} has more cells than the header; quote text that holds a comma"
            )
        if any(line) and [_column_name(cell) for cell in line] != header:
            rows[number] = dict(zip(header, line + [""] * len(header), strict=False))
    if not rows:
        raise InputError(f"{path} has no rows below its header; list one scan on each row")
    return rows


def _candidate_grids(path: Path) -> list[list[list[str]]]:
    """Each sheet of a workbook, or the text cut at each usual separator."""
    try:
        if path.suffix.lower() == ".xlsx":
            sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, keep_default_na=False)
            return [sheet.fillna("").to_numpy().tolist() for sheet in sheets.values()]
        text = path.read_text(encoding="utf-8-sig")
        return [list(csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)) for mark in ",;\t"]
    except Exception as error:
        raise InputError(f'{path} cannot be read ({error}); save it as "CSV UTF-8" or xlsx') from error
