"""Turns site photos into embeddings with a frozen encoder. Needs the `photos` extra."""

import logging
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.storage import FORMAT_VERSION, file_digest, fingerprint, published

log = logging.getLogger(__name__)

SIDE = 224
PHOTOS_AT_ONCE = 16
COMPONENTS = 16
IMAGENET_MEAN, IMAGENET_SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def has_extra() -> bool:
    return bool(find_spec("transformers") and find_spec("PIL"))


def photo_files(columns: pd.DataFrame, folder: Path) -> pd.Series:
    """The files that the cells name, from `folder`, indexed by the row's position. A row may have several."""
    named = [column.reset_index(drop=True).explode().dropna() for _, column in columns.items()]
    return pd.concat(named).map(lambda name: folder / str(name)) if named else pd.Series()


def embed_rows(files: pd.Series, rows: int, encoder: str) -> np.ndarray:
    """[row, width]: the mean embedding of each row's photos, or NaN. The width is 0 if no photo can be used."""
    found = files.map(os.path.isfile).astype(bool)
    if not found.all():
        log.warning(
            "%d photos are not on this disk and go unused, such as %s.", (~found).sum(), listed(files[~found][:1])
        )
    if found.any() and not has_extra():
        log.warning("The photos go unused. To use them, install soil-pipeline with its extra 'photos'.")
    if not (found.any() and has_extra()):
        return np.empty((rows, 0), np.float32)
    codes, distinct = pd.factorize(files[found])
    embeddings = pd.DataFrame(embed(list(distinct), encoder)[codes], files.index[found])
    return embeddings.groupby(level=0).mean().reindex(range(rows)).to_numpy()


def embed(files: Sequence[Path], encoder: str) -> np.ndarray:
    """[file, width]. Each embedding is cached under the digest of its photo."""
    weights = [file_digest(path) for path in sorted(Path(encoder).glob("*.safetensors"))]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "soil-pipeline" / "photos"
    cache /= fingerprint(FORMAT_VERSION, weights or encoder)
    stored = [cache / digest[:2] / f"{digest}.npy" for digest in map(file_digest, files)]
    if new := {target: file for target, file in zip(stored, files, strict=True) if not target.exists()}:
        _encode(new, encoder)
    return np.stack([np.load(target) for target in stored])


def projection(embeddings: np.ndarray) -> np.ndarray:
    """[width + 1, component]: an affine map to the main components, so that few photos suffice to learn from."""
    known = embeddings[np.isfinite(embeddings).all(axis=1)].astype(float)
    if not known.size:
        return np.empty((1, 0), np.float32)
    variances, axes = np.linalg.eigh(np.cov(known, rowvar=False, bias=True))
    basis = axes[:, -COMPONENTS:] / np.sqrt(variances[-COMPONENTS:].mean() + 1e-12)
    return np.vstack([basis, -known.mean(axis=0) @ basis]).astype(np.float32)


def project(embeddings: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """[row, component], and zero for a row without a photo."""
    if not (embeddings.shape[1] and onto.size):
        return np.zeros((len(embeddings), onto.shape[1]), np.float32)
    return np.nan_to_num(embeddings @ onto[:-1] + onto[-1]).astype(np.float32)


def _encode(files: dict[Path, Path], encoder: str) -> None:
    """Writes each photo's embedding to its key."""
    import torch
    from tqdm import tqdm
    from transformers import AutoModel

    from soil_pipeline.device import best_device

    try:
        model = AutoModel.from_pretrained(encoder, use_safetensors=True).to(best_device()).eval()
    except (OSError, ValueError) as error:
        raise SoilError(
            f"The photo encoder '{encoder}' cannot be loaded: {str(error).splitlines()[0]} "
            "Check the network, name a folder that holds it, or train without photos."
        ) from error
    targets = list(files)
    for start in tqdm(range(0, len(targets), PHOTOS_AT_ONCE), "Photos", disable=None, leave=False):
        batch = targets[start : start + PHOTOS_AT_ONCE]
        pixels = torch.as_tensor(np.stack([_pixels(files[target]) for target in batch]), device=model.device)
        with torch.inference_mode():
            embeddings = model(pixel_values=pixels).pooler_output.flatten(1).float().cpu().numpy()
        for target, embedding in zip(batch, embeddings, strict=True):
            with published(target) as draft:
                np.save(draft, embedding)


def _pixels(file: Path) -> np.ndarray:
    """The photo's central square, upright, as the encoder takes it."""
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as photo:
            photo.draft("RGB", (2 * SIDE, 2 * SIDE))
            square = ImageOps.fit(ImageOps.exif_transpose(photo).convert("RGB"), (SIDE, SIDE))
    except (OSError, Image.DecompressionBombError) as error:
        raise SoilError(f"{file} cannot be read as a photo: {error}. Replace it, or blank its cell.") from error
    return ((np.asarray(square, np.float32) / 255 - IMAGENET_MEAN) / IMAGENET_SPREAD).transpose(2, 0, 1)
