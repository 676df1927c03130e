"""Reads one file of any format, checks its readings, and keeps account of what became of them."""

import numpy as np
import pandas as pd

from soil_pipeline.channels import AIR_RANGE, CHANNELS, measured_channels
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.era5_files import read_era5_file
from soil_pipeline.sources.era5_layouts import is_era5_file
from soil_pipeline.sources.loggers.account import Account
from soil_pipeline.sources.loggers.labels import categories, combinations, labels, plain_labels
from soil_pipeline.sources.loggers.reader import read_logger_file, refuse_own_output
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.sources.loggers.roles import role_of
from soil_pipeline.sources.loggers.ties import Readings, moments
from soil_pipeline.tables import numbers
from soil_pipeline.tables.sheets import reading, refuse_large
from soil_pipeline.traces.quality import far_off, impossible, in_a_round, spikes, stuck

ERA5 = "ERA5"
_PORTS_APART = 10  # °C
_OF_ONE_PLOT = ("flux", "mbc", "soc")  # No logger measures these for its neighbours.


def take_in(request: Request) -> tuple[pd.DataFrame, Account]:
    """A file's checked readings: `site, port, time` and its channels, in that order of rows.

    `port` is the collar's label, and blank where the file tells none apart. A station's days also have `AIR_RANGE`.
    """
    with reading(request.path):
        refuse_large(request.path, request.path.stat().st_size, request.settings.max_file_mb)
        era5 = is_era5_file(request.path)
    if era5:
        account = Account(ERA5, reanalysis=True)
        return _all_checked(
            [_era5_readings(request, site) for site in request.sharing or [request.site]], account
        ), account
    account = Account()
    table = _all_checked(read_logger_file(request, account), account)
    return _shared_out(table, request, account) if request.sharing else table, account


def take_in_table(table: pd.DataFrame) -> tuple[pd.DataFrame, Account]:
    """The same for a table in memory that has `site`, `time` in UTC, and channels under our names."""
    refuse_own_output(table.columns, "The input")
    timed, account = table.dropna(subset="time"), Account()
    account.leave_out("no time", len(table) - len(timed))
    roles = {role_of(str(name)): timed[name] for name in reversed(timed.columns)}
    if "treatment" in roles and (roles["treatment"].groupby(timed["site"]).nunique() > 1).any():
        raise SoilError("The input has several treatments at one site. Give each plot a site of its own.")
    codes, spots = combinations([plain_labels(labels(roles.get(role), timed.index)) for role in ("plot", "collar")])
    ports = categories(codes, ["/".join(filter(None, spot)) for spot in spots], timed.index)
    return _all_checked([_as_readings(timed, ports)], account), account


def _all_checked(tables: list[Readings], account: Account) -> pd.DataFrame:
    account.rows_read = sum(len(table.rows) for table in tables) + sum(account.left_out.values())
    checked = [_checked(table, account) for table in tables]
    for table in checked:
        _note_port_disagreements(table, account)
    return checked[0] if len(checked) == 1 else _in_order(checked)


def _in_order(tables: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables).astype({"site": "str", "port": "str"}).astype({"site": "category", "port": "category"})
    return table.sort_values(["site", "port", "time"], ignore_index=True)


def _shared_out(table: pd.DataFrame, request: Request, account: Account) -> pd.DataFrame:
    """Gives each site that shares the logger the drivers of the rows that name no site of their own."""
    common = (table["site"] == request.site).to_numpy()
    if own := [name for name in _OF_ONE_PLOT if name in table and table.loc[common, name].notna().any()]:
        account.doubt(f"Several sites share this file, so its {listed(own)} is left out where a row names no plot.")
        for name in own:
            account.mask(f"{name} of no one site", table.loc[common, name].count())
    account.shared = bool(common.any())
    drivers = table[common].drop(columns=list(_OF_ONE_PLOT), errors="ignore")
    copies = [drivers.assign(site=site) for site in request.sharing]
    return _in_order([*([] if common.all() else [table[~common]]), *copies])


def _era5_readings(request: Request, site: str) -> Readings:
    unlisted = request.any_site and not request.is_site(site)
    table = read_era5_file(request.path, None if unlisted else request.sites, site or None)
    return _as_readings(table, labels(None, table.index))


def _as_readings(table: pd.DataFrame, ports: pd.Series) -> Readings:
    rows = pd.DataFrame({"site": labels(table["site"], table.index), "port": ports})
    probes = [(name, numbers(table[name], "The input").to_numpy(np.float32)) for name in measured_channels(table)]
    return Readings(rows.assign(time=table["time"].astype("datetime64[s]")), probes)


def _checked(table: Readings, account: Account) -> pd.DataFrame:
    """Puts the rows in order, drops repeats, masks each probe's faults, and averages replicate probes."""
    rows, seconds = table.rows, moments(table.rows)
    order: np.ndarray | slice = slice(None)
    if (seconds[1:] <= seconds[:-1]).any():
        order = _distinct_rows_in_order(seconds, [values for _, values in table.probes])
        if tied := np.count_nonzero(np.diff(seconds[order]) == 0):
            account.note(f"Rows that share a time and a place are averaged, as replicates. There are {tied:,} such.")
    account.leave_out("repeated", len(rows) - len(seconds[order]))
    if (stray := far_off(time := rows["time"].to_numpy()[order])).any():
        order = np.arange(len(rows))[order][~stray]
        account.leave_out("stray date", stray.sum())
        account.doubt(f"The rows dated {time[stray][0]} lie years from all others, and are left out.")
    places = pd.DataFrame({name: rows[name].array[order] for name in ("site", "port", "time")}, copy=False)
    seconds, channels = seconds[order], dict[str, np.ndarray]()
    for channel in (*measured_channels(name for name, _ in table.probes), AIR_RANGE):
        replicates = [np.require(values[order], requirements="W") for name, values in table.probes if name == channel]
        for values in replicates if channel in CHANNELS else ():
            _mask_faults(channel, values, places, seconds, channels.get("theta_soil"), account)
        if replicates:
            channels[channel] = (
                pd.DataFrame(np.stack(replicates, 1)).mean(axis=1).to_numpy() if replicates[1:] else replicates[0]
            )
    return pd.DataFrame(dict(places.items()) | channels, copy=False)


def _mask_faults(
    channel: str,
    values: np.ndarray,
    places: pd.DataFrame,
    seconds: np.ndarray,
    moisture: np.ndarray | None,
    account: Account,
) -> None:
    def mask(faults: np.ndarray, reason: str) -> None:
        values[faults] = np.nan
        account.mask(f"{channel} {reason}", np.count_nonzero(faults))

    faults = impossible(channel, values)
    if faults.any():
        _doubt_dead_probes(channel, places.assign(value=values, fault=faults), account)
    mask(faults, "impossible")
    if account.reanalysis:
        return
    faults = spikes(channel, seconds, values, moisture)
    if channel == "flux" and faults.any():  # In a survey that has no labels, a reading's neighbours are other collars.
        faults &= ~((places["port"] == "").to_numpy() & in_a_round(seconds))
    mask(faults, "spike")
    mask(stuck(channel, seconds, values), "stuck")


def _doubt_dead_probes(channel: str, readings: pd.DataFrame, account: Account) -> None:
    series = readings.groupby(["site", "port"]).agg(faults=("fault", "sum"), values=("value", "count"))
    for site, dead in series[2 * series["faults"] > series["values"]].groupby("site"):
        ports = [port for _, port in dead.index if port]
        where = f"collar {listed(ports)} of site '{site}'" if ports else f"site '{site}'"
        account.doubt(f"Most values of {channel} at {where} are impossible, and are left out. Is the sensor dead?")


def _note_port_disagreements(table: pd.DataFrame, account: Account) -> None:
    """Some port's probe is wrong, but the readings cannot say which."""
    if "t_soil" not in table or len(table["port"].cat.categories) < 2:
        return
    ranges = table.groupby(["site", "port"])["t_soil"].median().groupby("site").agg(["min", "max"])
    for site, low, high in ranges[ranges["max"] - ranges["min"] > _PORTS_APART].itertuples():
        account.note(
            f"The ports of site '{site}' disagree: t_soil lies around {low:.1f} °C at one and {high:.1f} °C at "
            "another. They are averaged, so check the probes, or add a logger's file, which outranks them."
        )


def _distinct_rows_in_order(seconds: np.ndarray, columns: list[np.ndarray]) -> np.ndarray:
    order = np.argsort(seconds, kind="stable")
    ties = np.flatnonzero(np.diff(seconds[order]) == 0)
    tied = np.union1d(ties, ties + 1)
    repeats = pd.DataFrame(dict(enumerate(column[order[tied]] for column in (seconds, *columns)))).duplicated()
    return np.delete(order, tied[repeats.to_numpy(bool)])
