"""What all figures share."""

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, ParamSpec

from soil_pipeline.channels import CHANNELS
from soil_pipeline.storage import published

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")

OURS, BASELINE, OBSERVED, ACCENT = "#1f6f8b", "#b9a88f", "#24201c", "#c8553d"
FLUX_UNIT = CHANNELS["flux"].unit
CHART_ENDINGS = (".png", ".pdf", ".svg")
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "date.converter": "concise",
    "legend.frameon": False,
    "text.parse_math": False,  # A site's name may hold a dollar sign.
}


class Picture(NamedTuple):
    uri: str
    caption: str


class picture(Generic[Arguments]):
    """Decorates a function that returns a figure and its caption. Calling it gives a PNG in our style."""

    def __init__(self, draw: Callable[Arguments, tuple["Figure", str]]) -> None:
        self.draw = draw

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Picture:
        content, caption = self._drawn("png", 100, *args, **kwargs)
        return Picture("data:image/png;base64," + base64.b64encode(content).decode(), caption)

    def as_file(self, kind: str, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> bytes:
        """Fit for a paper, as `png`, `pdf` or `svg`."""
        return self._drawn(kind, 300, *args, **kwargs)[0]

    def _drawn(self, kind: str, dpi: int, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> tuple[bytes, str]:
        import matplotlib

        with matplotlib.rc_context(_STYLE):
            figure, caption = self.draw(*args, **kwargs)
            figure.savefig(content := io.BytesIO(), format=kind, dpi=dpi)
        return content.getvalue(), caption


def save_chart(path: Path | None, drawn_as: Callable[[str], bytes]) -> None:
    if path:
        with published(path) as draft:
            draft.write_bytes(drawn_as(path.suffix.lower().removeprefix(".")))


def new_figure(height: float, width: float = 10) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")
