import pytest

import soil_pipeline
from soil_pipeline.soilformer.generated import generated_table


@pytest.fixture(scope="package")
def model(tmp_path_factory):
    """The folder of a model of the generated table, with a vector, a yes-or-no column and an identifier added."""
    folder = tmp_path_factory.mktemp("soilformer")
    with_extras(generated_table(300)).to_parquet(folder / "table.parquet")
    soil_pipeline.train_soilformer(folder / "table.parquet", folder / "model", "site", members=1, steps=400)
    return folder / "model"


def with_extras(table):
    retention = [None if clay != clay else [0.3 + clay / 500, 0.1 + clay / 300] for clay in table["clay"]]
    return table.assign(retention=retention, tilled=table["land_cover"] == "cropland", sample_id=table.index + 100)
