import numpy as np
import pandas as pd
import pytest
import torch

from soil_pipeline import SoilError, fill_table, train_soilformer
from soil_pipeline.soilformer import photos

Image = pytest.importorskip("PIL.Image")
transformers = pytest.importorskip("transformers")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A folder with a tiny untrained DINOv2, which still tells dark soil from pale."""
    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=24, num_hidden_layers=1, num_attention_heads=1, patch_size=56)
    transformers.Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("encoder"))
    return str(folder)


def test_photos_that_carry_a_signal_improve_the_fill(tmp_path, encoder):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"carbon": rng.uniform(0.5, 6, 200), "ph": rng.normal(6, 1, 200), "clay": rng.gamma(5, 4, 200)}
    )
    table["photo"] = [f"{row}.png" for row in table.index]
    for carbon, name in zip(table["carbon"], table["photo"], strict=True):
        pixels = np.array([200, 170, 130]) * np.exp(-carbon / 5) + rng.normal(0, 8, (12, 16, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(tmp_path / name)
    table[:150].to_csv(tmp_path / "train.csv", index=False)
    table[150:].assign(carbon=None).to_csv(tmp_path / "test.csv", index=False)
    errors = {}
    for use in (True, False):
        train_soilformer(
            tmp_path / "train.csv", tmp_path / "model", members=1, steps=60, photos=use, photo_encoder=encoder
        )
        filled = fill_table(tmp_path / "test.csv", tmp_path / "model")
        errors[use] = np.abs(filled["carbon"].to_numpy() - table["carbon"][150:]).mean()
    assert errors[True] < 0.5 * errors[False]


def test_embeddings_are_cached_by_content_and_an_absent_photo_is_skipped(tmp_path, encoder, caplog):
    for name in ("a.png", "copy.png"):
        Image.new("RGB", (8, 8), "brown").save(tmp_path / name)
    first = photos.embed([tmp_path / "a.png"], encoder)
    (stored,) = (tmp_path / "cache").rglob("*.npy")
    np.save(stored, first[0] + 1)
    files = photos.photo_files(pd.DataFrame({"photo": ["gone.png", "copy.png", None]}), tmp_path)
    rows = photos.embed_rows(files, 3, encoder)
    assert rows[1] == pytest.approx(first[0] + 1)
    assert np.isnan(rows[[0, 2]]).all() and "gone.png" in caplog.text


def test_a_file_that_is_no_photo_is_named(tmp_path, encoder):
    (tmp_path / "a.jpg").write_text("text")
    with pytest.raises(SoilError, match=r"a\.jpg cannot be read as a photo"):
        photos.embed([tmp_path / "a.jpg"], encoder)
