"""Reads a plain table of forecast weather. The inbox's reader gives its names, units and times their meaning."""

import logging
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from soil_pipeline.config.inbox import ColumnRule
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.forecast.case import LONGEST_LEAD_DAYS, RATES, Case, Samples
from soil_pipeline.land.past import HOUR, SOIL, WEATHER
from soil_pipeline.sites import kilometres_between
from soil_pipeline.sources.loggers.names import understand
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.tables.sheets import open_sheets
from soil_pipeline.traces.intake import take_in

log = logging.getLogger(__name__)

TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".parquet", ".pq")
SHARED_KM = 50  # Sites this close together share a table that names none.
LONGEST_GAP_HOURS = 49
DAILY_HOURS = 23  # A day is this short when the clocks go forward.
_SITE = re.compile(r"(site|plot).?(id|name|code)?", re.IGNORECASE)
_MEMBER = re.compile(r"(ensemble|ens)?.?(member|mem).?(id|no|number)?|ensemble|ens|number|reali[sz]ation", re.I)
_OF_MEMBER = re.compile(r"[ _.-]?(?:member|mem|ens)[ _]?(\d+)", re.IGNORECASE)
_VALID_TIME = re.compile(r"(valid|forecast).?(time|date|at)", re.IGNORECASE)
_ISSUE_TIME = re.compile(r"start|(init|issue|run|base|(forecast.?)?reference)[a-z]*.?(time|date|at)?", re.IGNORECASE)
# A logger's plain "temperature" may be anything's. A forecast's is the air's.
_AIR = re.compile(r"(t2m|temp|temperature|tmean|tavg)(.?2.?m)?(.mean)?(_c| ?[(\[].*[)\]])?", re.IGNORECASE)


def read_forecast_table(request: Request, sites: pd.DataFrame) -> list[Case]:
    """A case for each site. It starts at the site's first row."""
    sheets = open_sheets(request.path, request.settings.max_file_mb)
    names = [cell for sheet in sheets for row in sheet.top if not any(c[:1].isdigit() for c in row) for cell in row]
    is_placed = request.rule.site or any(map(_SITE.fullmatch, names)) or any(request.is_site(s.name) for s in sheets)
    sharing = [] if is_placed or not names else _sharing_sites(request, sites)
    rows = _rows(request.told(site=next(iter(sharing), None)), names)
    cases = [_case(str(site), own, request.path) for site, own in rows.groupby("site")]
    return [replace(cases[0], site=site) for site in sharing] or cases


def _sharing_sites(request: Request, sites: pd.DataFrame) -> list[str]:
    if request.is_site(request.path.stem):
        return [request.known_as(request.path.stem)]
    if (apart := kilometres_between(sites, sites).max()) > SHARED_KM:
        raise SoilError(
            f"{request.path} names no site, and the sites lie up to {apart:,.0f} km apart, too far to share one "
            "forecast. Add a column 'site', or name the file after its site."
        )
    return list(sites["site"])


def _rows(request: Request, names: list[str]) -> pd.DataFrame:
    """`site, member, time` and the channels. Members are told apart by a column, or by their columns' names."""
    rules = {name: ColumnRule() for name in names if _ISSUE_TIME.fullmatch(name)}
    if not any(rule and rule.channel == "t_air" for rule in map(_known_rule, names)):
        rules |= {name: ColumnRule("t_air") for name in names if _AIR.fullmatch(name)}
    rules |= request.rule.columns
    request = request.told(
        columns=rules,
        time_column=request.rule.time_column or next(filter(_VALID_TIME.fullmatch, names), None),
        port_column=request.rule.port_column or next(filter(_MEMBER.fullmatch, names), None),
    )
    if not (wide := _columns_by_member(names)):
        return _read(request)
    others = {name: ColumnRule() for columns in wide.values() for name in columns}
    return pd.concat(
        _read(request.told(columns=rules | others | columns), quietly=True).assign(member=member)
        for member, columns in wide.items()
    )


def _columns_by_member(names: list[str]) -> dict[str, dict[str, ColumnRule]]:
    """For names like `temperature_2m_member01`. The same names without a number are the control's."""
    members: dict[str, dict[str, ColumnRule]] = defaultdict(dict)
    for name in names:
        if (number := _OF_MEMBER.search(name)) and (rule := _rule_for(plain := _OF_MEMBER.sub("", name))):
            for member, column in ((number[1], name), *([("", plain)] if plain in names else [])):
                if all(other.channel != rule.channel for other in members[member].values()):
                    members[member][column] = rule
    return members


def _rule_for(name: str) -> ColumnRule | None:
    return _known_rule(name) or (ColumnRule("t_air") if _AIR.fullmatch(name) else None)


def _known_rule(name: str) -> ColumnRule | None:
    meaning = understand(name)
    return ColumnRule(meaning.channel, meaning.unit) if meaning and meaning.channel in (*WEATHER, *SOIL) else None


def _read(request: Request, quietly: bool = False) -> pd.DataFrame:
    rows, account = take_in(request)
    if not quietly:
        unread = [note for note in account.notes if note.startswith("Not read")]
        lost = [account.counts] if account.masked or account.left_out else []
        for note in (*unread, *lost, *account.doubts):
            log.warning("%s: %s", request.path, note)
    return rows.rename(columns={"port": "member"})


def _case(site: str, rows: pd.DataFrame, path: Path) -> Case:
    place, table = f"{path}, site '{site}'", _by_hour(rows, path)
    temperature = next((name for name in ("t_air", "t_soil") if name in table), None)
    if temperature is None:
        raise SoilError(f"{place} has no air temperature. Add a column 't_air', and for rain 'precip'.")
    whole = table[temperature].dropna()  # The times that every member has.
    if len(whole) < 2:
        raise SoilError(f"{place} has fewer than two times at which every member has '{temperature}'. Add rows.")
    first, last = whole.index[[0, -1]]
    if first > table.index[0] or last < table[temperature].last_valid_index():
        log.warning("%s is used from %s to %s UTC, where every member has '%s'.", place, first, last, temperature)
    table = table.loc[first:last]
    start = table.index.values[0].astype("datetime64[s]")
    begins = (table.index.values - start) // HOUR
    is_daily = bool(np.diff(begins).min() >= DAILY_HOURS)
    ends = np.append(begins[1:], begins[-1] + (24 if is_daily else begins[-1] - begins[-2]))
    if ends[-1] > 24 * LONGEST_LEAD_DAYS + 1:
        raise SoilError(f"{place} spans {ends[-1] // 24} days, and a forecast may span {LONGEST_LEAD_DAYS}. Cut it.")
    channels = {}
    for name in table.columns.unique(0):
        values = _rain(table[name], ends - begins, place) if name == "precip" else table[name].to_numpy(np.float32)
        given = np.isfinite(values).all(axis=1)
        _refuse_gap(np.append(begins[given], ends[-1]), start, f"{place} has no '{name}'")
        channels[name] = Samples(begins[given], (ends if is_daily or name in RATES else begins)[given], values[given])
    maker = ("daily table" if is_daily else "table", *channels)
    return Case(site, start, int(ends[-1]), whole.shape[1], "forecast", channels, maker)


def _by_hour(rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    """One site's rows, with a column for each channel and member. Members are in the order of their numbers."""
    if (twice := rows.duplicated(["member", "time"])).any():
        site, time = rows.loc[twice, ["site", "time"]].iloc[0]
        raise SoilError(
            f"{path} has several different rows for site '{site}' at {time} UTC. If they are an ensemble's members, "
            "name their column 'member'. Give each forecast a file of its own."
        )
    labels = sorted(map(str, rows["member"].unique()), key=lambda label: (len(label), label))
    keys = [rows["time"].dt.floor("h"), rows["member"].astype("str").map({m: n for n, m in enumerate(labels)})]
    hours = rows[[name for name in (*WEATHER, *SOIL) if name in rows and rows[name].notna().any()]].groupby(keys)
    table = hours.mean()
    if "precip" in table:
        table["precip"] = hours["precip"].sum(min_count=1)
    return table.unstack()


def _rain(amounts: pd.DataFrame, hours: np.ndarray, place: str) -> np.ndarray:
    """In mm an hour. People leave dry days blank."""
    if (empty := amounts.columns[amounts.isna().all()]).size:
        raise SoilError(f"{place}: member {listed(empty)} has no rain, and the others have. Fill it in.")
    if blanks := int(amounts.isna().sum(axis=None)):
        log.warning("%s: %d blank values of rain are taken as none.", place, blanks)
    return (amounts.fillna(0).to_numpy() / hours[:, None]).astype(np.float32)


def _refuse_gap(hours: np.ndarray, start: np.datetime64, lack: str) -> None:
    edges = np.append(0, hours)
    if (gaps := np.diff(edges)).max() > LONGEST_GAP_HOURS:
        first, last = start + edges[gaps.argmax() :][:2] * HOUR
        raise SoilError(
            f"{lack} from {first} to {last} UTC. A forecast needs a value at least every other day. "
            "Fill in the rows, or remove the column."
        )
