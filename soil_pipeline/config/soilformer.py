from dataclasses import dataclass
from typing import Literal

from soil_pipeline.config.section import Section, setting

Size = Literal["small", "published"]
Role = Literal[
    "lat",
    "lon",
    "land_cover",
    "top",
    "bottom",
    "clay_pct",
    "sand_pct",
    "bulk_density",
    "ph",
    "organic_carbon",
    "coarse",
]
Unit = Literal["%", "g/kg", "fraction", "g/cm3", "kg/m3", "cm", "m"]


@dataclass(frozen=True)
class SoilFormerSettings(Section):
    """SoilFormer, which fills soil tables and estimates the properties that a site still lacks."""

    source: Literal["none", "simulated", "lucas-mega", "local"] = setting("none", "The table that it is trained on.")
    path: str | None = setting(None, 'For "local": a table, a folder of tables or a copy of a release.')
    group: str | None = setting(None, "The column that names each row's site. Unset, it is looked for.")

    repository: str = setting("earthroverprogram/lucas-mega", "The data set on Hugging Face.")
    revision: str = setting("main", "Its branch, tag or commit.")
    endpoint: str | None = setting(None, "A mirror of Hugging Face.")
    table_file: str = setting("tabular_data.csv", "A release's table.")
    meta_file: str = setting("tabular_meta.json", "A release's description of its features.")
    photo_map_file: str = setting("photo_map.json", "A release's list of each sample's photos.")

    photos: bool = setting(True, "Use site photos, if the table has any and the `photos` extra is installed.")
    photo_encoder: str = setting("facebook/dinov2-small", "A model on Hugging Face, or a folder that holds one.")
    size: Size = setting("small", "The network. The published one needs a GPU.")
    members: int = setting(2, "Networks in the ensemble.", ge=1, le=64)
    steps: int | None = setting(None, "Optimizer steps. Unset, they follow the amount of data.", ge=1)
    seed: int = setting(0, "Fixes the held-out sites, the first weights and the order of the data.", ge=0)

    columns: dict[Role, str] = setting(
        {},
        "The table's column for each of lat, lon, land_cover, top, bottom, clay_pct, sand_pct, bulk_density, ph, "
        "organic_carbon and coarse. Left empty, those of LUCAS or of the simulated table are used.",
    )
    units: dict[Role, Unit] = setting(
        {}, "Units of those columns that are not in %, g/cm3 or cm: g/kg, fraction, kg/m3 or m."
    )
    depth_cm: float = setting(20.0, "How deep the samples reach, if there are no top and bottom columns.", gt=0)
