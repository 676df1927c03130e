"""The model that ships in the package, for homes with too few readings to train on."""

from pathlib import Path
from typing import TYPE_CHECKING

from soil_pipeline.channels import DRIVER_SETS, InputMode
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.base.model import FILE, PACKAGED
from soil_pipeline.storage import Source, file_digest, published
from soil_pipeline.tables import read_table

if TYPE_CHECKING:
    from soil_pipeline.flux.model import FluxModel

RANGES = ([-8.0, 40.0], [0.02, 0.65])  # Of soil temperature and moisture, at nearly all of its readings.
_CREDIT = """\
# The base model

`soil-pipeline train-base` trained this model on measured soil respiration. It holds fitted weights, and no reading.

- Annual totals are from the Soil Respiration Database (Jian et al. 2021, doi:10.5194/essd-13-255-2021), and chamber
  campaigns from Jinshi Jian's daily database in the same repository, bpbond/srdb (MIT, copyright 2018 Ben
  Bond-Lamberty). Both were gathered from published studies.
- The alfalfa's flux was measured by Szutu, Baldocchi and Verfaillie, and is in COSORE. Its drivers are from AmeriFlux
  US-Bi1 (Rey-Sanchez et al., doi:10.17190/AMF/1871134, CC BY 4.0), as gap-filled in pnnl/JAX-CanVeg.
- Hourly records are from COSORE 0.8.0 (Bond-Lamberty et al. 2020, doi:10.1111/gcb.15353, CC BY 4.0). Its readings were
  averaged by hour, and known faults were corrected. These people measured them:

"""


def base_model_source() -> Source:
    return Source("packaged base model (COSORE and SRDB)", file_digest(PACKAGED / FILE))


def base_model(mode: InputMode, step_minutes: int) -> "FluxModel":
    """The packaged model, set to read a home's soil temperature and moisture in its mode and on its step."""
    from soil_pipeline.flux.model import FluxModel

    ranges = {name: limits for names in DRIVER_SETS[mode] for name, limits in zip(names, RANGES, strict=False)}
    return FluxModel(ModelSettings(input_mode=mode), "measured", step_minutes, ranges)


def train_base_model(data: Path, out: Path, steps: int | None = None) -> None:
    """Trains the base model on the folders flux/ and campaigns/ in `data`, and writes it to `out`."""
    from soil_pipeline.flux.base.learning import STEPS, train_base

    tables = [
        read_table(data / "flux" / name, ["site_name", "contributors"]) for name in ("credits.csv", "more/sites.csv")
    ]
    model = train_base(data, steps or STEPS)
    out.mkdir(parents=True, exist_ok=True)
    model.save(out)
    lines = dict.fromkeys(
        f"  - {row.site_name}: {row.contributors}\n" for table in tables for row in table.itertuples()
    )
    with published(out / "CREDITS.md") as draft:
        draft.write_text(_CREDIT + "".join(lines), encoding="utf-8")
