"""Turns the records of PP Systems' EGM-4 and EGM-5 into one row for each closure of a soil chamber."""

import re

from soil_pipeline.errors import SoilError
from soil_pipeline.sources.loggers.account import Account
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.tables.sheets import Sheet, sheet_of

_RATE = "(g CO2 m-2 h-1)"
_SOIL_CHAMBER = 8  # The EGM-4's number for that probe.
_EGM5_NAMES = "tag date time plot_no rec_no co2 pressure flow h2o tsen o2 error aux_v par tsoil tair msoil"
_EGM5_CHAMBER = re.compile(r"2\d|5\d")  # Its states, with the SRC or the CPY chamber.
_RUNNING_FIT = "running fit"


def egm4_table(sheet: Sheet, request: Request, account: Account) -> Sheet:
    """Each record has the rate so far, in `Input F`. `RecNo` starts again with each closure, so its last one counts."""
    names: list[str] = []
    records = []
    for row in sheet.rows():
        if "recno" in map(str.lower, row):
            names = [name.lower().lstrip(";").replace("_", " ") for name in row]
        elif names and row and row[0].isdecimal():
            records.append(dict(zip(names, row, strict=False)))
    records = [record for record in records if record.get("recno", "").isdecimal()]
    ends = [
        record
        for record, following in zip(records, [*records[1:], None], strict=False)
        if not following or following["plot"] != record["plot"] or int(following["recno"]) <= int(record["recno"])
    ]
    if any(record.get("probe type", str(_SOIL_CHAMBER)).lstrip("0") != str(_SOIL_CHAMBER) for record in ends):
        raise _no_rates(request)
    account.leave_out(_RUNNING_FIT, len(records) - len(ends))
    account.note("Flux is the last running fit of each closure.")
    parts = ("plot", "day", "month", "hour", "min", "input f")
    header = ["Collar", "Day", "Month", "Hour", "Min", f"Flux {_RATE}"]
    return sheet_of([header, *([record.get(name, "") for name in parts] for record in ends)])


def egm5_table(sheet: Sheet, request: Request, account: Account) -> Sheet:
    """An `R5` record ends a closure. After `Msoil` come the state, the change, the seconds and the two fits' rates."""
    names, rows = _EGM5_NAMES.split(), []
    for row in sheet.rows():
        tag = row[0].upper() if row else ""
        if tag.startswith("TAG"):
            names = [name.lower().replace(" ", "_") for name in row]
        elif tag in ("M5", "R5"):
            record = dict(zip(names, row, strict=False))
            fit = row[names.index("msoil") + 1 :] if "msoil" in names else []
            if tag == "R5" and len(fit) >= 5 and _EGM5_CHAMBER.fullmatch(fit[0]):
                cells = [record.get(name, "") for name in ("date", "time", "plot_no", "tsoil", "msoil")]
                rows.append([*cells, *fit[3:5]])
            else:
                account.leave_out(_RUNNING_FIT if tag == "M5" else "no chamber", 1)
    if not rows:
        raise _no_rates(request)
    account.note("Flux is the linear fit at the end of each closure.")
    header = ["Date (dd/mm/yy)", "Time", "Collar", "Tsoil (°C)", "Msoil (%)", f"Linear flux {_RATE}"]
    return sheet_of([[*header, f"Quadratic rate {_RATE}"], *rows])


def _no_rates(request: Request) -> SoilError:
    return SoilError(
        f"{request.path} is a PP Systems EGM's file of concentrations, without the rates of a soil chamber. "
        "Turn them into fluxes first, with goFlux or fluxfinder, and give that table."
    )
