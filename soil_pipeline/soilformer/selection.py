"""Decides which blanks of a table are filled, and on what evidence."""

from collections.abc import Sequence

import numpy as np

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.soilformer import names
from soil_pipeline.soilformer.encoding import Encoding
from soil_pipeline.soilformer.samples import Samples, site_means


def chosen_features(encoding: Encoding, columns: Sequence[str] | None) -> list[str]:
    """The features that these columns name. By default, all but the context."""
    known = [feature.name for feature in encoding.features]
    if columns is None:
        context = set(names.context_columns(known))
        return [name for name in known if name not in context]
    found = names.match_columns(dict.fromkeys(columns), known)
    if unknown := [name for name in columns if name not in found]:
        raise SoilError(f"The model cannot fill {listed(unknown)}. Choose from {listed(known, 40)}.")
    return list(found.values())


def basis_of(table: Samples, encoding: Encoding) -> np.ndarray:
    """For each row, where the nearest laboratory value or photo is: in the `sample`, at its `site`, or nowhere."""
    laboratory = encoding.slots.laboratory
    evidence = table.values[:, laboratory] if laboratory.any() else table.values
    measured = np.isfinite(evidence).any(axis=1) | np.isfinite(table.photos).any(axis=1)
    at_site = site_means(measured.astype(float), table.sites) > 0
    return np.select([measured, at_site], ["sample", "site"], "context")
