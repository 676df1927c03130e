"""What all figures share."""

import base64
import io
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec

from soil_pipeline.channels import CHANNELS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")

OURS, BASELINE, OBSERVED, ACCENT = "#1f6f8b", "#b9a88f", "#24201c", "#c8553d"
FLUX_UNIT = CHANNELS["flux"].unit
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


def picture(draw: Callable[Arguments, tuple["Figure", str]]) -> Callable[Arguments, Picture]:
    """Runs a function that returns a figure and its caption in our style, and gives the figure as a PNG."""

    @wraps(draw)
    def render(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Picture:
        import matplotlib

        with matplotlib.rc_context(_STYLE):
            figure, caption = draw(*args, **kwargs)
            png = io.BytesIO()
            figure.savefig(png, format="png", dpi=100)
        return Picture("data:image/png;base64," + base64.b64encode(png.getvalue()).decode(), caption)

    return render


def new_figure(height: float, width: float = 10) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")
