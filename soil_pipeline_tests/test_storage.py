import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soil_pipeline import SoilError
from soil_pipeline.storage import MANIFEST, Damaged, keep_if_whole, published, sealed, verify


def seal(folder, text="contents"):
    with sealed(folder) as draft:
        (draft / "inner").mkdir()
        (draft / "inner" / "file").write_text(text)
    return folder


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), published(tmp_path / "out.csv") as draft:
        draft.write_text("half of the new")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "old"}


def test_of_two_writers_of_a_folder_the_first_to_finish_stays(tmp_path):
    with sealed(tmp_path / "set") as slow:
        seal(tmp_path / "set", "quick")
        (slow / "file").write_text("slow")  # The quick one took this draft for a live one.
    assert (tmp_path / "set" / "inner" / "file").read_text() == "quick"


def test_the_next_writer_clears_away_a_killed_one(tmp_path):
    code = (
        "import os, pathlib, soil_pipeline.storage as storage\n"
        f"with storage.published(pathlib.Path({str(tmp_path / 'out')!r})) as draft: draft.touch(); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", code], check=False)
    assert any(tmp_path.iterdir()) and not (tmp_path / "out").exists()
    seal(tmp_path / "set")
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


@given(name=st.sampled_from([MANIFEST, "inner/file"]), kept=st.none() | st.floats(0, 0.99))
def test_any_truncation_or_loss_is_found(tmp_path_factory, name, kept):
    folder = seal(tmp_path_factory.mktemp("damage") / "set")
    assert keep_if_whole(folder)
    contents = (folder / name).read_bytes()
    (folder / name).unlink()
    if kept is not None:
        (folder / name).write_bytes(contents[: int(kept * len(contents))])
    with pytest.raises(Damaged, match=name):
        verify(folder)
    assert not keep_if_whole(folder)
    assert not folder.exists()


def test_a_newer_format_is_refused_and_kept(tmp_path):
    folder = seal(tmp_path / "set")
    (folder / MANIFEST).write_text(json.dumps({"format": 99, "laid out": "otherwise"}))
    with pytest.raises(SoilError, match=r"format 99.*Upgrade"):
        keep_if_whole(folder)
    assert (folder / "inner" / "file").exists()
