"""A registered model's files, among the artifacts of its run."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from soil_pipeline.storage import Damaged, verify
from soil_pipeline.tracking.provenance import requirements

if TYPE_CHECKING:
    from mlflow import MlflowClient


class ModelFiles:
    def __init__(self, client: "MlflowClient", run_id: str, fingerprint: str) -> None:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        # The client caches where each run's files are by the run's id, which a copy of a home shares.
        self.uri = f"{client.get_run(run_id).info.artifact_uri}/model"
        self.repository = get_artifact_repository(self.uri, client.tracking_uri)
        self.data = f"data/{fingerprint}"

    def upload(self, folder: Path, loader: str) -> str:
        """Saves the sealed folder as a model of `pyfunc`, and returns its URI."""
        from mlflow.pyfunc import save_model

        with tempfile.TemporaryDirectory() as scratch:
            save_model(scratch, loader_module=loader, data_path=str(folder), pip_requirements=requirements())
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
