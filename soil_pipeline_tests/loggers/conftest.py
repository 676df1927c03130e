import pytest

import soil_pipeline


@pytest.fixture
def read(tmp_path):
    """Inspects a file with this text. `toml` goes into the settings of a home around it."""

    def inspect(text, name="logger.csv", toml=None, **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        if toml is not None:
            (tmp_path / "soil.toml").write_text(toml, encoding="utf-8")
            (tmp_path / "sites.csv").write_text("site,lat,lon\nnorth,1,2\nsouth,3,4\n")
            options["home"] = tmp_path
        return soil_pipeline.inspect(tmp_path / name, **{"timezone": "UTC"} | options)

    return inspect
