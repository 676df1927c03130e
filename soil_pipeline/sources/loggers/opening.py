"""Opens a file of any format as plain tables, or says what it is and what to give instead."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.loggers import licor, stations
from soil_pipeline.sources.loggers.account import Account
from soil_pipeline.sources.loggers.formats import OPEN_METEO, SMART_CHAMBER, Format, format_of
from soil_pipeline.sources.loggers.names import OTHER_GAS
from soil_pipeline.sources.loggers.request import Request, folded
from soil_pipeline.tables.sheets import Sheet, open_sheets, reading

_MARKED_ROWS = 30
_ZIP = b"PK\x03\x04"
_NOT_TABLES = {
    _ZIP: "is a zip. Unpack it, and give the tables in it",
    b"\x1f\x8b": "is packed with gzip. Unpack it",
    b"\xd0\xcf\x11\xe0": "is a workbook of the old kind. Save it as .xlsx",
    b"%PDF": "is a PDF. Give the table as CSV or xlsx",
    b'"TOB': "is a Campbell logger's binary table. Turn it into TOA5 with CardConvert",
}
_BY_ENDING = {
    ".82z": "is an LI-8250's raw file, a zip of concentrations. Open it in SoilFluxPro, and export the summary as CSV",
    ".ods": "is an OpenDocument spreadsheet. Save it as .xlsx or CSV",
}


def open_tables(request: Request, account: Account) -> list[tuple[Sheet, Format | None]]:
    """Each sheet, with its format if that had to be known to make a table of it."""
    path, ending = request.path, request.path.suffix.lower()
    with reading(path), path.open("rb") as file:
        start = file.read(100).removeprefix(b"\xef\xbb\xbf").lstrip()
    if start.startswith(b"{") or b"".join(start.split()).startswith(b"[{"):
        return [_json_table(request, account)]
    problem = next((problem for mark, problem in _NOT_TABLES.items() if start.startswith(mark)), None)
    if problem and not (start.startswith(_ZIP) and ending in (".xlsx", ".xlsm")):
        raise SoilError(f"{path} {_BY_ENDING.get(ending, problem)}.")
    tables = []
    for sheet in _wanted(open_sheets(path, request.settings.max_file_mb), request, account):
        described = format_of([row for row in sheet.top if any(row)][:_MARKED_ROWS], converted=True)
        if described and described.to_table:
            with _as_format(described, request):
                sheet = described.to_table(sheet, request, account)
        tables.append((sheet, described))
    return tables


def _wanted(sheets: list[Sheet], request: Request, account: Account) -> list[Sheet]:
    """The sheets that soil.toml names. Else all but another gas's, and those of raw counts beside processed ones."""
    names = [folded(sheet.name) for sheet in sheets]
    if request.rule.sheets and any(names):
        chosen = list(map(folded, request.rule.sheets))
        if unknown := [name for name in request.rule.sheets if folded(name) not in names]:
            raise SoilError(
                f"{request.path} has no sheet {listed(unknown)}. It has {listed(sheet.name for sheet in sheets)}. "
                "Correct `sheets` in soil.toml."
            )
    else:
        processed = any(name.startswith("processed") for name in names)
        gases = [name for name in names if OTHER_GAS.search(name) and "co2" not in name]
        chosen = [name for name in names if name not in gases and not (processed and name.startswith("raw"))]
        if not chosen:
            raise SoilError(f"{request.path} has only sheets that are named after another gas than CO₂. Rename one.")
    if skipped := [sheet.name for sheet, name in zip(sheets, names, strict=True) if name not in chosen]:
        account.note(f"Sheets not read: {listed(skipped, len(skipped))}.")
    return [sheet for sheet, name in zip(sheets, names, strict=True) if name in chosen]


def _json_table(request: Request, account: Account) -> tuple[Sheet, Format]:
    try:
        with reading(request.path):
            text = request.path.read_text(encoding="utf-8-sig")
        content = json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise SoilError(f"{request.path} is JSON that is damaged or cut short: {error}. Copy it again.") from error
    for key, described, to_table in (
        ("datasets", SMART_CHAMBER, licor.json_table),
        ("utc_offset_seconds", OPEN_METEO, stations.open_meteo_json_table),
    ):
        if isinstance(content, dict) and key in content:
            with _as_format(described, request):
                return to_table(content, request, account), described
    raise SoilError(f"{request.path} is JSON, but neither a Smart Chamber's nor Open-Meteo's. Export it as CSV.")


@contextmanager
def _as_format(described: Format, request: Request) -> Iterator[None]:
    """A part that the format promises may be missing, or of another type."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, StopIteration) as error:
        raise SoilError(
            f"{request.path} begins like a file of {described.name}, but does not go on like one ({error!r:.100}). "
            "Copy it again, or export it as CSV."
        ) from error
