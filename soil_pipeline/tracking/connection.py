"""Opens an MLflow client, and explains its failures."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from soil_pipeline.errors import SoilError

if TYPE_CHECKING:
    from mlflow import MlflowClient

ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_PICKLE_DESERIALIZATION": "false",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
    "MLFLOW_MODEL_CATALOG_URI": "",  # Or its server fetches a list of language models.
}


def connect(uri: str) -> "MlflowClient":
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    for name in ("alembic", "mlflow.store.db.utils"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return MlflowClient(uri, uri)


def without_credentials(text: str) -> str:
    """Takes the user and password out of every URL in the text."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


@contextmanager
def explained(place: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        from mlflow.exceptions import MlflowException
        from requests import RequestException

        if not isinstance(error, MlflowException | RequestException):
            raise
        reason = "it does not answer" if "Max retries exceeded" in str(error) else str(error).splitlines()[0]
        # MLflow's own error quotes the URL, and Dagster would store it as the cause.
        raise SoilError(without_credentials(f"MLflow at {place} failed: {reason}. {remedy}")) from None
