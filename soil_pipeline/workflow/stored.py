"""What a home stores under .soil/: each result is a sealed folder, named by a fingerprint of all that it depends on."""

import atexit
import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from soil_pipeline.home import Home
from soil_pipeline.storage import file_digest, fingerprint, keep_if_whole, published, sealed

PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Stage:
    """One kind of stored result. All of them can be made again without a download."""

    name: str  # Its folder under .soil/.
    code: tuple[str, ...]  # The modules and packages that decide what it holds.

    @cached_property
    def version(self) -> str:
        """A digest of that code. So a fix reaches what is stored without anyone having to raise a number."""
        paths = [PACKAGE / name for name in self.code]
        files = [file for path in paths for file in (sorted(path.rglob("*.py")) if path.is_dir() else [path])]
        return fingerprint(*map(file_digest, files))

    def folder(self, home: Home, *inputs: object) -> Path:
        """Where the result of these inputs belongs. It may not exist yet."""
        return self.named(home, fingerprint(self.version, *inputs))

    def named(self, home: Home, name: str) -> Path:
        """What a read-only home lacks is built elsewhere, for this process alone."""
        folder = home.state(self.name) / name
        return folder if home.is_writable or folder.exists() else _scratch() / self.name / name

    def stored(self, home: Home) -> list[Path]:
        return sorted(filter(Path.is_dir, home.state(self.name).glob("[0-9a-f]" * 16)))

    def keep_only(self, home: Home, names: Iterable[str]) -> None:
        """For the stages whose old results nothing can ask for."""
        kept = set(names)
        for folder in self.stored(home) if home.is_writable else []:
            if folder.name not in kept:
                shutil.rmtree(folder, ignore_errors=True)

    def present(self, home: Home) -> Path | None:
        """The result that the stage's asset gave last."""
        pointer = home.state(self.name) / "present.txt"
        return folder if pointer.exists() and (folder := pointer.with_name(pointer.read_text())).exists() else None

    def make_present(self, home: Home, folder: Path) -> None:
        with published(home.state(self.name) / "present.txt") as draft:
            draft.write_text(folder.name)


@cache
def package_version() -> str:
    """A digest of all the code, and of the files that ship with it."""
    files = (path for path in sorted(PACKAGE.rglob("*.*")) if "__pycache__" not in path.parts)
    return fingerprint(*map(file_digest, filter(Path.is_file, files)))


def get_or_build(folder: Path, build: Callable[[Path], object]) -> Path:
    """The folder, once it is there and whole. If it is not, `build` is given an empty one to fill."""
    if not keep_if_whole(folder):
        with sealed(folder) as draft:
            build(draft)
    return folder


@cache
def _scratch() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="soil-pipeline-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


_FLUX = ("flux", "land/soil.py", "base_model/base.safetensors", "channels.py", "optimizer.py")
_SOILFORMER = ("soilformer", "tables", "optimizer.py")
_DOWNSCALING = ("forecast", "land")

READINGS = Stage("readings", ("sources", "tables", "traces", "channels.py"))
SITE_READINGS = Stage("site_readings", ("traces",))
COSORE = Stage("cosore", ("sources/cosore.py", "sources/cosore_faults.py"))
SITE_CONTEXT = Stage("site_context", ("workflow/record/site_table.py", "sites.py", *_SOILFORMER))
SOILS = Stage("soils", ("drivers", "land"))
TRACES = Stage("traces", ("workflow/record", "traces", "drivers", "simulation", "land", "land_cover.py"))
MODELS = Stage("models", _FLUX)
FOLDS = Stage("folds", _FLUX)
SITE_SERIES = Stage("site_series", ("workflow/predict", *_FLUX))
PREDICTIONS = Stage("predictions", SITE_SERIES.code)
SITE_RESPONSES = Stage("site_responses", SITE_SERIES.code)
FINDINGS = Stage("findings", SITE_SERIES.code)
FORECASTS = Stage("forecasts", ("forecast",))
FORECAST_TRACES = Stage("forecast_traces", _DOWNSCALING)
TRANSFERS = Stage("transfers", (*_DOWNSCALING, *_FLUX))
OUTLOOKS = Stage("outlooks", ("workflow/forecast", *_DOWNSCALING, *_FLUX))
SOIL_TABLES = Stage("soil_tables", _SOILFORMER)
SOILFORMERS = Stage("soilformers", _SOILFORMER)

STAGES = [stage for stage in globals().values() if isinstance(stage, Stage)]
