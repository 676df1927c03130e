import pytest

import soil_pipeline


def remedy(message):
    """The lines that a message offers for pasting."""
    return str(message).split("\n\n")[1] + "\n"


@pytest.fixture
def refused(read):
    """Checks that a file is refused with this message, and gives the lines to paste."""

    def refusal(text, message, **options):
        with pytest.raises(soil_pipeline.SoilError, match=message) as error:
            read(text, **options)
        return remedy(error.value)

    return refusal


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
