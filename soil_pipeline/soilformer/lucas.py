"""The LUCAS topsoil files of 2009, 2015 and 2018, as ESDAC hands them out."""

import pandas as pd

from soil_pipeline.soilformer.names import match_columns, usual_spelling

POINT = "point_id"
HIGHEST_GROUND_M = 4810  # Mont Blanc. The files have elevations over 11,000.


def is_lucas(table: pd.DataFrame) -> bool:
    return len(match_columns([POINT, "pH_H2O", "pH_CaCl2", "OC", "CaCO3"], table.columns)) == 5


def is_bulk_density_file(table: pd.DataFrame) -> bool:
    return not is_lucas(table) and len(match_columns([POINT, "BD 0-10"], table.columns)) == 2


def tidy(table: pd.DataFrame) -> pd.DataFrame:
    """Blanks the point ids that are no ids, such as `NE`, and the elevations that cannot be."""
    table, found = table.copy(deep=False), match_columns([POINT, "elevation"], table.columns)
    table[found[POINT]] = table[found[POINT]].mask(pd.to_numeric(table[found[POINT]], errors="coerce").isna())
    if elevation := found.get("elevation"):
        table[elevation] = table[elevation].mask(pd.to_numeric(table[elevation], errors="coerce") > HIGHEST_GROUND_M)
    return table


def with_usual_names(table: pd.DataFrame) -> pd.DataFrame:
    """Renames the columns whose spelling changes from year to year."""
    found = match_columns(dict.fromkeys(map(usual_spelling, table.columns)), table.columns)
    return table.rename(columns={column: name for name, column in found.items()})


def with_bulk_density(survey: pd.DataFrame, densities: pd.DataFrame) -> pd.DataFrame:
    """Joins the separate file of bulk densities. Both tables have the usual names."""
    points = densities.set_index(pd.to_numeric(densities[POINT], errors="coerce")).drop(columns=POINT)
    points = points[points.index.notna() & ~points.index.duplicated()]
    return survey.assign(**points.reindex(pd.to_numeric(survey[POINT])).set_axis(survey.index))
