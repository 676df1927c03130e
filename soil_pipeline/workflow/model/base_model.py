"""The model that ships in the package, for homes with too few readings to train on."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from soil_pipeline.channels import DRIVER_SETS, InputMode
from soil_pipeline.config.data import DataSettings
from soil_pipeline.config.model import ModelSettings
from soil_pipeline.flux.validation.splits import Splitter
from soil_pipeline.sites import read_deployments, read_sites
from soil_pipeline.storage import Source, file_digest, published
from soil_pipeline.tables import read_table
from soil_pipeline.traces.align import assemble, on_step
from soil_pipeline.traces.store import traces_fingerprint
from soil_pipeline.traces.traceset import TraceSet

if TYPE_CHECKING:
    from soil_pipeline.flux.model import FluxModel

FOLDER = Path(__file__).parents[2] / "base_model"
SETTINGS = ModelSettings(members=1, site_embedding=False, static_inputs=False)
_CREDIT = """\
# The base model

`soil-pipeline train-base` trained this model on measured soil respiration from COSORE 0.8.0 (Bond-Lamberty et
al. 2020, doi:10.1111/gcb.15353), which is licensed under CC BY 4.0. Its readings were averaged by hour, and known
faults were corrected. These people measured them:

"""


def base_model_source() -> Source:
    return Source("packaged base model (COSORE)", file_digest(FOLDER / "weights.safetensors"))


def base_model(mode: InputMode, step_minutes: int) -> "FluxModel":
    """The packaged model, set to read a home's soil temperature and moisture in its mode and on its step."""
    from soil_pipeline.flux.model import FluxModel

    model = FluxModel.load(FOLDER)
    ranges = {
        name: model.ranges[probe]
        for names in DRIVER_SETS[mode]
        for name, probe in zip(names, DRIVER_SETS["sensor"][0], strict=False)
    }
    return replace(model, settings=replace(model.settings, input_mode=mode), step_minutes=step_minutes, ranges=ranges)


def read_flux_data(folder: Path) -> TraceSet:
    """The hourly traces of a folder with traces.parquet (in UTC) and sites.csv."""
    sites, table = read_sites(folder / "sites.csv"), pd.read_parquet(folder / "traces.parquet")
    table["time"] = pd.to_datetime(table["time"], utc=True).dt.tz_convert(None)
    records = {str(site): on_step(rows, 60) for site, rows in table.groupby("site")}
    return assemble(records, sites, read_deployments(folder / "deployments.csv", sites), DataSettings())


def train_base_model(data: Path, out: Path) -> None:
    """Trains the base model on COSORE's traces.parquet, sites.csv and credits.csv in `data`, and writes it to `out`."""
    from soil_pipeline.flux.fitting import fit_models
    from soil_pipeline.flux.network.workers import train_all

    credits, traces = read_table(data / "credits.csv", ["site_name", "contributors"]), read_flux_data(data)
    split = Splitter(traces, SETTINGS).around("final", "all", test=np.zeros(traces.bounds[-1], bool))
    ((_, model),) = fit_models(traces, [split], SETTINGS, train_all)
    out.mkdir(parents=True, exist_ok=True)
    anonymous = replace(model.prior, levels={}, familiar=[])
    replace(model, prior=anonymous, packaged=True, data_fingerprint=traces_fingerprint(traces)).save(out)
    lines = dict.fromkeys(f"- {row.site_name}: {row.contributors}\n" for row in credits.itertuples())
    with published(out / "CREDITS.md") as draft:
        draft.write_text(_CREDIT + "".join(lines), encoding="utf-8")
