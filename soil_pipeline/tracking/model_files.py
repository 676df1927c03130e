"""A registered model's files, among the artifacts of its run."""

import tempfile
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from soil_pipeline.storage import Damaged, verify
from soil_pipeline.tracking.provenance import requirements
from soil_pipeline.tracking.records import Signature

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.models import ModelSignature


class ModelFiles:
    def __init__(self, client: "MlflowClient", run_id: str, fingerprint: str) -> None:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        # The client caches where each run's files are by the run's id, which a copy of a home shares.
        self.uri = f"{client.get_run(run_id).info.artifact_uri}/model"
        self.repository = get_artifact_repository(self.uri, client.tracking_uri)
        self.data = f"data/{fingerprint}"

    def upload(self, folder: Path, loader: str, signature: Signature | None) -> str:
        """Saves the sealed folder as a model of `pyfunc`, and returns its URI."""
        from mlflow.pyfunc import save_model

        # It warns that there is no example of an input, with which it would load and run the model here.
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore", category=UserWarning):
            save_model(
                scratch,
                loader_module=loader,
                data_path=str(folder),
                pip_requirements=requirements(),
                signature=_in_mlflows_terms(signature) if signature else None,
            )
            self.repository.log_artifacts(scratch)
        return self.uri

    def download(self, scratch: Path) -> Path:
        """The sealed folder, checked, somewhere under `scratch`."""
        if self.repository.list_artifacts(self.data):
            self.repository.download_artifacts(self.data, str(scratch))
        verify(scratch / self.data)
        return scratch / self.data

    def mend(self, folder: Path) -> None:
        """Uploads the sealed folder again, if the copy here is damaged."""
        with tempfile.TemporaryDirectory() as scratch:
            try:
                self.download(Path(scratch))
            except Damaged:
                self.repository.log_artifacts(str(folder), self.data)


def _in_mlflows_terms(signature: Signature) -> "ModelSignature":
    """The inputs have no types, with which MLflow would refuse a whole number as a latitude, and times with a zone."""
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, Schema

    names = [*signature.required, *signature.optional]
    return ModelSignature(
        Schema([ColSpec(AnyType(), name, required=name in signature.required) for name in names]),
        Schema([ColSpec(kind, name) for name, kind in signature.outputs.items()]),
    )
