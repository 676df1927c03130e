"""Topsoil properties from SSURGO, the US soil survey, through Soil Data Access."""

import html
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import requests

from soil_pipeline.config.sources import SurveySettings
from soil_pipeline.errors import SoilError
from soil_pipeline.sources.network import Outage, retried

DEPTH_CM = 30
POINTS_PER_QUERY = 100
ORGANIC_MATTER_PER_CARBON = 1.724
_AVERAGED = {"claytotal_r": "clay_pct", "sandtotal_r": "sand_pct", "dbthirdbar_r": "bulk_density", "ph1to1h2o_r": "ph"}
_NUMBERS = ["cokey", "comppct_r", "hzdept_r", "hzdepb_r", "om_r", "fragvol_r", "resdept_r", *_AVERAGED]
_LITTER = {"om_r": 35.0, "dbthirdbar_r": 0.25}  # What NRCS assumes for an organic horizon without values.
# South, north, west and east: the 48 states, Alaska and its far islands, Hawaii, the Caribbean, Micronesia, Samoa.
_US_BOXES = [
    (24, 50, -126, -66),
    (51, 72, -180, -129),
    (51, 54, 172, 180),
    (18, 29, -179, -154),
    (17, 19, -68, -64),
    (2, 21, 131, 173),
    (-15, -11, -172, -168),
]
_POINT = (
    "SELECT {number} AS point, mukey FROM SDA_Get_Mukey_from_intersection_with_WktWgs84('POINT({lon:.6f} {lat:.6f})')"
)
_HORIZONS = """
SELECT p.point, m.mukey, m.muname, s.saverest, c.cokey, c.compname, c.compkind, c.comppct_r,
  h.hzname, h.hzdept_r, h.hzdepb_r, h.sandtotal_r, h.claytotal_r, h.om_r, h.dbthirdbar_r, h.ph1to1h2o_r,
  (SELECT SUM(f.fragvol_r) FROM chfrags f WHERE f.chkey = h.chkey) AS fragvol_r,
  (SELECT MIN(r.resdept_r) FROM corestrictions r WHERE r.cokey = c.cokey AND r.reskind IN
    ('Lithic bedrock', 'Paralithic bedrock', 'Densic bedrock', 'Fragipan', 'Duripan', 'Sulfuric')) AS resdept_r
FROM ({points}) AS p
JOIN mapunit m ON m.mukey = p.mukey
JOIN legend l ON l.lkey = m.lkey
LEFT JOIN sacatalog s ON s.areasymbol = l.areasymbol
JOIN component c ON c.mukey = m.mukey
LEFT JOIN chorizon h ON h.cokey = c.cokey AND h.hzdept_r < {depth}
"""


def may_be_in_the_us(places: pd.DataFrame) -> np.ndarray:
    lat, lon = places["lat"], places["lon"]
    return np.any([lat.between(south, north) & lon.between(west, east) for south, north, west, east in _US_BOXES], 0)


def look_up(places: pd.DataFrame, settings: SurveySettings) -> Iterator[pd.DataFrame]:
    """The properties at each `lat` and `lon`, under the same index, a batch at a time. No data is NaN."""
    for start in range(0, len(places), POINTS_PER_QUERY):
        batch = places.iloc[start : start + POINTS_PER_QUERY]
        points = (_POINT.format(number=n, lat=row.lat, lon=row.lon) for n, row in enumerate(batch.itertuples()))
        rows = query(_HORIZONS.format(points="\nUNION ALL ".join(points), depth=DEPTH_CM), settings)
        found = topsoil(rows, settings.components == "weighted").rename(index=int) if len(rows) else pd.DataFrame()
        yield found.reindex(range(len(batch))).set_axis(batch.index)


def query(sql: str, settings: SurveySettings) -> pd.DataFrame:
    """The rows as text."""

    def ask() -> pd.DataFrame:
        body = {"query": sql, "format": "JSON+COLUMNNAME"}
        return _as_table(requests.post(settings.ssurgo, json=body, timeout=settings.timeout_seconds))

    try:
        return retried(ask, f"Soil Data Access at {settings.ssurgo}", "surveys.ssurgo", settings)
    except requests.HTTPError as error:
        said = re.search(r"<ServiceException\b[^>]*>(.*?)</", getattr(error.response, "text", ""), re.S)
        reason = html.unescape(said[1].strip()) if said else f"{error}."
        raise SoilError(
            f"Soil Data Access at {settings.ssurgo} refused the query: {reason}"
            ' Check surveys.ssurgo in soil.toml, or set it to "" to go on without SSURGO.'
        ) from error


def _as_table(reply: requests.Response) -> pd.DataFrame:
    if b"under daily maintenance" in reply.content:  # It comes under any status.
        raise Outage("its daily maintenance, from 00:30 to 00:45 US Central")
    reply.raise_for_status()
    match reply.json():
        case {"Table": [names, *rows]}:
            return pd.DataFrame(rows, columns=names)
        case {**nothing} if not nothing:
            return pd.DataFrame()
    raise Outage("the reply is not a table")


def topsoil(horizons: pd.DataFrame, weighted: bool) -> pd.DataFrame:
    """Each `point`'s properties over 0-30 cm, from a row for each horizon of each component of its map unit."""
    rows = horizons.reindex(
        columns=["point", "mukey", "muname", "saverest", "compname", "compkind", "hzname", *_NUMBERS]
    )
    rows[_NUMBERS] = rows[_NUMBERS].apply(pd.to_numeric, errors="coerce")
    rows = rows[rows["mukey"] == rows.groupby("point")["mukey"].transform("min")]  # A point on a border has two.
    rows = rows.sort_values(["comppct_r", "cokey"], ascending=[False, True])
    about = rows.drop_duplicates("point").set_index("point")
    # Where water, rock or buildings come first, the minor soils of the unit do not describe the point.
    rows = rows[
        rows["point"].map(about["compkind"] != "Miscellaneous area") & (rows["compkind"] != "Miscellaneous area")
    ]
    if not weighted:
        rows = rows[rows["cokey"] == rows["point"].map(about["cokey"])]
    components = _components(rows)
    shares = rows.groupby(["point", "cokey"])["comppct_r"].first().fillna(1)
    described = about[["mukey", "muname", "compname", "saverest"]].astype("str")
    return described.join(_weighted_mean(components, shares, "point"))


def _components(horizons: pd.DataFrame) -> pd.DataFrame:
    """Means by thickness, and the carbon stock in g C/m² as gSSURGO's Valu1 table computes it."""
    rows = horizons.set_index(["point", "cokey"])
    floor = rows["resdept_r"].fillna(DEPTH_CM).clip(upper=DEPTH_CM)
    thickness = (np.minimum(rows["hzdepb_r"], floor) - rows["hzdept_r"]).clip(lower=0)
    table = _weighted_mean(rows[list(_AVERAGED)].rename(columns=_AVERAGED), thickness, ["point", "cokey"])
    organic = rows["hzname"].astype("str").str.match(r"\d*O", na=False)
    matter, density = (rows[name].mask(organic & rows[name].isna(), usual) for name, usual in _LITTER.items())
    stock = 100 * thickness * matter / ORGANIC_MATTER_PER_CARBON * density * (1 - rows["fragvol_r"].fillna(0) / 100)
    known = thickness.where(stock.notna()).groupby(["point", "cokey"]).sum()
    whole = known >= 0.8 * thickness.groupby(["point", "cokey"]).sum()  # A stock of a few centimetres is no stock.
    return table.assign(soc_initial=stock.groupby(["point", "cokey"]).sum().where(whole & (known > 0)), depth_cm=known)


def _weighted_mean(values: pd.DataFrame, weights: pd.Series, by: str | list[str]) -> pd.DataFrame:
    """Each column over the rows where it is known."""
    each = values.notna() * weights.to_numpy(float)[:, None]
    return (values * each.to_numpy()).groupby(by).sum() / each.groupby(by).sum()
