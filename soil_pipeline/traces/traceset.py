"""Traces in memory. NumPy only, so that they travel to a GPU machine or a worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from soil_pipeline.channels import Origin


@dataclass(frozen=True)
class TraceSet:
    """Traces of different lengths, laid end to end.

    `about` has one entry per trace: `trace`, `site`, `group`, `start` (UTC), `length`, `lat`, `lon`,
    `deployed_at`, `colonized_at` and the properties. `channels` has one float32 per step, NaN where
    missing. `interpolated` flags the steps where a driver was filled in.
    """

    about: dict[str, np.ndarray]
    channels: dict[str, np.ndarray]
    interpolated: np.ndarray
    step_minutes: int
    origin: Origin

    def __len__(self) -> int:
        return len(self.about["trace"])

    @cached_property
    def bounds(self) -> np.ndarray:
        """Trace `i` holds the steps from `bounds[i]` up to `bounds[i + 1]`."""
        return np.concatenate([[0], np.cumsum(self.about["length"])]).astype(np.int64)

    @cached_property
    def time(self) -> np.ndarray:
        """The start of each step, in UTC."""
        position = np.arange(self.bounds[-1]) - self.per_step(self.bounds[:-1])
        start = self.per_step(self.about["start"].astype("datetime64[s]"))
        return start + position * np.timedelta64(60 * self.step_minutes, "s")

    def steps_in(self, hours: float) -> int:
        return max(1, round(hours * 60 / self.step_minutes))

    def per_step(self, values: np.ndarray) -> np.ndarray:
        """Repeats each trace's value over its steps."""
        return np.repeat(values, self.about["length"], axis=0)

    def channel(self, name: str) -> np.ndarray:
        """A channel's values; all NaN if no trace has it."""
        if name in self.channels:
            return self.channels[name]
        return np.full(self.bounds[-1], np.nan, np.float32)

    def slices(self) -> list[slice]:
        return [slice(start, stop) for start, stop in zip(self.bounds[:-1], self.bounds[1:], strict=True)]

    def site_steps(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each site, with the positions of all its traces' steps."""
        spans: dict[str, list[np.ndarray]] = {}
        for site, span in zip(self.about["site"], self.slices(), strict=True):
            spans.setdefault(str(site), []).append(np.arange(span.start, span.stop))
        return ((site, np.concatenate(parts)) for site, parts in spans.items())

    def by_site(self) -> Iterator[tuple[str, "TraceSet", slice]]:
        """Each run of traces that share a site, as a view, with its steps in this set."""
        sites = self.about["site"]
        for first, stop in pairwise([0, *(1 + np.flatnonzero(sites[1:] != sites[:-1])), len(self)]):
            span = slice(self.bounds[first], self.bounds[stop])
            about = {name: values[first:stop] for name, values in self.about.items()}
            channels = {name: values[span] for name, values in self.channels.items()}
            yield (
                str(sites[first]),
                replace(self, about=about, channels=channels, interpolated=self.interpolated[span]),
                span,
            )

    def traces_with(self, steps: np.ndarray) -> np.ndarray:
        """Which traces hold at least one of the flagged steps."""
        return np.logical_or.reduceat(steps, self.bounds[:-1])

    def select(self, chosen: np.ndarray) -> "TraceSet":
        """The traces that a boolean array flags."""
        steps = self.per_step(chosen)
        return replace(
            self,
            about={name: values[chosen] for name, values in self.about.items()},
            channels={name: values[steps] for name, values in self.channels.items()},
            interpolated=self.interpolated[steps],
        )


def concatenate(parts: Sequence[TraceSet]) -> TraceSet:
    """One set from several of the same step and origin."""
    names = dict.fromkeys(name for part in parts for name in part.channels)
    return replace(
        parts[0],
        about={name: np.concatenate([part.about[name] for part in parts]) for name in parts[0].about},
        channels={name: np.concatenate([part.channel(name) for part in parts]) for name in names},
        interpolated=np.concatenate([part.interpolated for part in parts]),
    )
