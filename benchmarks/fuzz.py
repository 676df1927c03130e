"""Damages sample files at random, and checks that each is read or refused by name: no traceback and no hang.

python -m benchmarks.fuzz [--cases N] [--seed S] [--keep DIR]

The samples are the tests', and the first lines of the real files under SOIL_TEST_DATA. Each refusal's lines are
pasted into soil.toml, and each table that is read goes on to the time step.
"""

import argparse
import os
import random
import re
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

from soil_pipeline import SoilError
from soil_pipeline.home import Home
from soil_pipeline.traces.intake import take_in
from soil_pipeline.traces.merging import Part, merged_by_site
from soil_pipeline.workflow.record.inbox import request_for
from soil_pipeline.workflow.record.site_table import load_sites
from soil_pipeline_tests.loggers.test_formats import AMERIFLUX, FORMATS, LI8100, LI8250, TOA5
from soil_pipeline_tests.loggers.test_samples import SAMPLES

LIMIT_SECONDS = 20
REAL_LINES = 200
SITES = "site,lat,lon,timezone,treatment\nx,40,-80,America/New_York,\nA,40,-80,Europe/Berlin,control\n"
CELLS = [
    *("", "0", "-1", "400", "1e308", "-inf", "NaN", "-9999", "9" * 30, "1,5", "²", "٣", "see notes", '"', "#", "\0"),
    *("2024-03-10 02:30", "2024-11-03 01:30", "01/02/03", "9999-12-31", "0001-01-01", "24:00", "UTC+25", "null", "[]"),
    *("time", "date", "Year", "DoY", "Month", "Day", "Hour", "Min", "End time", "Start", "timezone", "depth", "gas"),
    *("site", "plot", "block", "treatment", "collar", "Label", "rep", "control", "CH4", "units", "R2", "flag"),
    *("flux", "flux_collar1", "Tsoil_5cm", "VWC (%)", "TMAX", "TMIN", "rain (mm/h)", "soc (%)", "Port 1"),
]


class Hang(BaseException):
    """No handler of the reader's may take it for a bad file."""


def samples() -> list[tuple[str, bytes]]:
    found = [(path.name, path.read_bytes()) for path in sorted(SAMPLES.iterdir())]
    found += [(name, text.encode()) for name, (text, _) in FORMATS.items()]
    found += [("logger.dat", text.encode()) for text in (TOA5, LI8100, LI8250, AMERIFLUX)]
    if real := os.environ.get("SOIL_TEST_DATA"):
        paths = sorted(Path(real, "loggers").glob("*.*"))
        found += [(path.name, b"".join(path.read_bytes().splitlines(True)[:REAL_LINES])) for path in paths]
    return found


def damaged(content: bytes, rng: random.Random) -> bytes:
    lines = content.splitlines(keepends=True) or [b""]
    at = rng.randrange(min(len(lines), rng.choice([4, 1000])))
    cells = re.split(rb"([,;\t\r\n])", lines[at])
    match rng.randrange(9):
        case 0:
            return content[: rng.randrange(len(content) + 1)]
        case 1:
            start = rng.randrange(len(content) + 1)
            return content[:start] + rng.randbytes(rng.randrange(4)) + content[start + rng.randrange(20) :]
        case 2:
            del lines[at]
        case 3:
            lines.insert(rng.randrange(len(lines) + 1), lines[at])
        case 4:
            return content.replace(*rng.sample([b",", b";", b"\t", b" ", b".", b"/", b"\n"], 2))
        case 5:  # A new column.
            first, others = (rng.choice(CELLS).encode() for _ in range(2))
            return b"".join((first if number == at else others) + b"," + line for number, line in enumerate(lines))
        case _:
            cells[rng.randrange(0, len(cells), 2)] = rng.choice(CELLS).encode()
            lines[at] = b"".join(cells)
    return b"".join(lines)


def outcome(root: Path, path: Path, toml: str = "", pastes: int = 2) -> str:
    (root / "soil.toml").write_text(toml, encoding="utf-8")
    home = Home.open(root)  # A remedy that is not valid fails here.
    try:
        merged_by_site([Part.of(*take_in(request_for(home, path, load_sites(home))))], 60)
    except SoilError as refusal:
        assert path.name in str(refusal), f"the refusal does not name the file: {refusal}"
        _, _, lines = str(refusal).partition("Paste into soil.toml, and edit:")
        return outcome(root, path, toml + lines + "\n", pastes - 1) if lines and pastes else "refused"
    return "read after pasting" if toml else "read"


def raise_hang(*_: object) -> None:
    raise Hang


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the files that fail")
    options = parser.parse_args()
    signal.signal(signal.SIGALRM, raise_hang)
    warnings.simplefilter("error", RuntimeWarning)
    originals, counts, slowest = samples(), Counter[str](), 0.0
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "inbox" / "x").mkdir(parents=True)
        (root / "sites.csv").write_text(SITES)
        for case in range(options.cases):
            rng = random.Random(f"{options.seed} {case}")
            name, content = rng.choice(originals)
            for _ in range(rng.randint(1, 3)):
                content = damaged(content, rng)
            (path := root / "inbox" / "x" / name).write_bytes(content)
            start = time.process_time()
            signal.alarm(LIMIT_SECONDS)
            try:
                counts[outcome(root, path)] += 1
            except (Exception, Hang) as error:
                counts["failed"] += 1
                frames = [
                    frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame[0]
                ]
                print(f"case {case}, {name}: {error!r:.150} at {Path(frames[-1].filename).name}:{frames[-1].lineno}")
                if options.keep:
                    options.keep.mkdir(parents=True, exist_ok=True)
                    (options.keep / f"{case} {name}").write_bytes(content)
            signal.alarm(0)
            slowest = max(slowest, time.process_time() - start)
    print(f"{len(originals)} samples: {dict(counts)}. The slowest took {slowest:.2f} CPU seconds.")
    sys.exit(bool(counts["failed"]))


if __name__ == "__main__":
    main()
