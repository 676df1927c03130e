"""A home's model versions in MLflow."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from soil_pipeline.errors import SoilError
from soil_pipeline.storage import Damaged, keep_if_whole, published, stamp
from soil_pipeline.tracking.connection import without_credentials
from soil_pipeline.tracking.model_files import ModelFiles
from soil_pipeline.tracking.records import CHAMPION, Signature, Version
from soil_pipeline.tracking.session import Session, create_once

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel


class Registry(Session):
    def register(
        self,
        name: str,
        folder: Path,
        loader: str,
        run_id: str,
        signature: Signature | None = None,
        description: str | None = None,
        packaged: bool = False,
    ) -> Version:
        """Makes a stored model a version of `name`, once. `loader` is the module with its `_load_pyfunc`."""
        with self.session() as client:
            if self._registered(name) is None:
                create_once(client.create_registered_model, name, {"home": self.home_id})
            for version in self.versions(name):
                if version.fingerprint == folder.name:
                    ModelFiles(client, version.run_id, folder.name).mend(folder)
                    return version
            source = ModelFiles(client, run_id, folder.name).upload(folder, loader, signature)
            tags = {"fingerprint": folder.name} | ({"packaged": "true"} if packaged else {})
            return _as_version(client.create_model_version(name, source, run_id, tags, description=description))

    def versions(self, name: str) -> list[Version]:
        with self.session() as client:
            found = client.search_model_versions(f"name = '{name}'") if self._registered(name) else []
        return sorted(_as_version(version) for version in found if "fingerprint" in version.tags)

    def registered_fingerprints(self) -> set[str]:
        """Those of every version of every registered model, and of the data sets that each was trained on."""
        with self.session() as client:
            versions = [_as_version(found) for found in client.search_model_versions() if "fingerprint" in found.tags]
            runs = [client.get_run(version.run_id) for version in versions]
        datasets = {used.dataset.digest for run in runs if run.inputs for used in run.inputs.dataset_inputs}
        return {version.fingerprint for version in versions} | datasets

    def registered_at(self, name: str) -> str:
        """Tells a model from a deleted one of the same name, whose versions had the same numbers."""
        with self.session():
            return str(model.creation_timestamp) if (model := self._registered(name)) else ""

    def set_standing(self, name: str, version: Version, text: str) -> None:
        """Says in a tag how the version has fared. Its description is the user's."""
        with self.session() as client:
            client.set_model_version_tag(name, str(version.number), "standing", text)

    def champion(self, name: str) -> Version | None:
        """Importing MLflow takes longer than a prediction, so its answer is noted until our database changes."""
        if self.settings.uri:
            return self._ask_for_champion(name)
        note = self.database.path.with_name("champion.json")
        with self.home.lock("mlflow"):
            with suppress(FileNotFoundError, ValueError):
                asked, answer = json.loads(note.read_text())
                if asked == [name, stamp(self.database.path)]:
                    return answer and Version(*answer)
            version = self._ask_for_champion(name) if self.database.path.exists() else None
            if self.home.is_writable:
                with published(note) as draft:
                    draft.write_text(json.dumps([[name, stamp(self.database.path)], version]))
        return version

    def _ask_for_champion(self, name: str) -> Version | None:
        with self.session() as client:
            if (model := self._registered(name)) is None or CHAMPION not in model.aliases:
                return None
            return _as_version(client.get_model_version_by_alias(name, CHAMPION))

    def set_champion(self, name: str, version: Version) -> None:
        with self.session() as client:
            client.set_registered_model_alias(name, CHAMPION, str(version.number))

    def fetch(self, version: Version, folder: Path) -> None:
        """Copies a version's files from the registry to `folder`, unless they are there and whole."""
        if keep_if_whole(folder):
            return
        try:
            with self.session() as client, published(folder) as draft:
                ModelFiles(client, version.run_id, version.fingerprint).download(draft.parent).rename(draft)
        except Damaged as error:
            raise Damaged(
                f"The files of model version {version.number} are missing or damaged in MLflow, in run "
                f"{version.run_id}. Restore them from a backup. Or use `soil-pipeline train`, which mends the "
                "version of the present data and settings, and `soil-pipeline promote` that one."
            ) from error

    def _registered(self, name: str) -> "RegisteredModel | None":
        """Refuses another home's model on a server, whose champion would predict for this one."""
        model = next(iter(self.client.search_registered_models(f"name = '{name}'")), None)
        if model and self.settings.uri and model.tags.get("home", self.home_id) != self.home_id:
            raise SoilError(
                f"The model '{name}' at {without_credentials(self.uri)} belongs to another home. Give this one a "
                "name of its own, as tracking.model_name in soil.toml. To share the model and its champion, "
                "delete its tag 'home' in MLflow."
            )
        return model


def _as_version(version: "ModelVersion") -> Version:
    return Version(int(version.version), version.tags["fingerprint"], str(version.run_id), "packaged" in version.tags)
