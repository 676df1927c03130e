import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd
import pytest

from soil_pipeline import SoilError
from soil_pipeline.config.soilformer import SoilFormerSettings
from soil_pipeline.soilformer import release
from soil_pipeline.soilformer.features import SoilTable
from soil_pipeline.soilformer.generated import generated_table
from soil_pipeline.soilformer.grouping import site_codes
from soil_pipeline.soilformer.ingestion import ingest
from soil_pipeline.soilformer.names import context_columns

SETTINGS = SoilFormerSettings()
LUCAS = {
    "LUCAS_2009.csv": (
        "POINT_ID,coarse,clay,silt,sand,pH_in_H2O,pH_in_CaCl2,OC,CaCO3,N,P,K,CEC,Notes,sample_ID,GPS_LAT,GPS_LONG",
        "{point},9,20,30,50,6.5,5.9,{carbon},0,1.5,30,200,12,,{point}1,48.{row},11.{row}",
        "NE,4,0,0,0,4.1,3.5,420,0,18,0,90,40,organic,77,NA,NA",
    ),
    "LUCAS_2015.csv": (
        "\ufeffPoint_ID,Revisited_point,Coarse,Clay,Sand,Silt,pH(CaCl2),pH_H20,EC,OC,CaCO3,P,N,K,Elevation,LC1,NUTS_0",
        "{point},Yes,,,,,5.8,6.4,15,{carbon},1,28,1.4,190,4{row},B11,DE",
        "900,No,0,0,0,0,7,7.6,20,12,50,20,1.1,150,11890,B11,DE",
    ),
    "LUCAS-SOIL-2018.csv": (
        "Depth,POINTID,pH_CaCl2,pH_H2O,EC,OC,CaCO3,P,N,K,Ox_Al,TH_LAT,TH_LONG,SURVEY_DATE,Elev,LC",
        "0-20 cm,{point},5.7,6.3,14,{carbon},NA,10.4,1.3,180,0.9,48.{row},11.{row},06-07-18,4{row},B11",
        "0-20 cm,901,5,5.5,9,<0.0,<  LOD,< LOD,1,80,,50,9,19-07-18,300,C10",
    ),
    "BulkDensity_2018_final-2.csv": ("POINT_ID,BD 0-10,BD 10-20,BD 0-20", "{point},1.1,1.3,1.2{row}", "5,1,1,1"),
}


def write_lucas(folder):
    folder.mkdir(exist_ok=True)
    for name, (header, usual, odd) in LUCAS.items():
        rows = [usual.format(point=100 + row, row=row, carbon=10 + 3 * row) for row in range(12)]
        (folder / name).write_text("\n".join([header, *rows, odd]), encoding="utf-8")
    return folder


def write_release(folder):
    folder.mkdir(parents=True)
    table = pd.DataFrame({"sample": [f"S{row}" for row in range(30)], "chem:ph": np.linspace(4, 8, 30), "story": "x"})
    table = table.assign(curve=["[0.4, 0.3, None]", None] * 15, zone=[1, 2, 3] * 10)
    table.to_csv(folder / "tabular_data.csv", index=False)
    meta = {
        "chem:ph": {"dataclass": "numeric", "is_array_valued": False, "array_length": None},
        "curve": {"dataclass": "numeric", "is_array_valued": True, "array_length": 3},
        "zone": {"dataclass": "categorical"},
        "gone": {"dataclass": "numeric"},
        "story": {"dataclass": "text"},
    }
    (folder / "tabular_meta.json").write_text(json.dumps(meta))
    (folder / "photo_map.json").write_text(json.dumps({"S1": "photos/a.jpg", "S2": {"north": "b.jpg", "up": "c.jpg"}}))
    return folder


def kinds(table):
    return {feature.name: feature.kind for feature in table.features}


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_types_are_inferred_and_identifiers_left_out(tmp_path, ending):
    table = generated_table(20)[["site", "land_cover", "clay"]]
    rows = np.arange(len(table))
    table = table.assign(smp_id=7 * rows, n=rows, label=[f"L{row}" for row in rows], taken="2020-01-05", empty=None)
    table = table.assign(humic_acid=rows / 7, curve="[1, 2.5]", view="a.JPG")
    getattr(table, "to_excel" if ending == "xlsx" else f"to_{ending}")(tmp_path / f"table.{ending}", index=False)
    read = ingest(tmp_path / f"table.{ending}", SETTINGS)
    expected = {"land_cover": "class", "clay": "scalar", "humic_acid": "scalar", "curve": "vector", "view": "photo"}
    assert (kinds(read), read.group) == (expected, "site")
    assert set(read.left_out) == {"smp_id", "n", "label", "taken", "empty"}
    assert read.cells["clay"].tolist() == pytest.approx(table["clay"].tolist(), nan_ok=True)


@pytest.mark.parametrize(("cell", "rows"), [("1O.5", 1), ("n.d.", 12), ("(12)", 27)])
def test_a_cell_that_is_no_number_or_a_wrong_group_is_named(tmp_path, cell, rows):
    table = generated_table(10).astype({"cec": object})
    table.loc[3 : 2 + rows, "cec"] = cell
    table.to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(SoilError, match="row 5, column 'cec'"):
        ingest(tmp_path / "table.csv", SETTINGS)
    with pytest.raises(SoilError, match="no column 'farm'"):
        ingest(tmp_path / "table.csv", SoilFormerSettings(group="farm"))


def test_codes_and_keys_of_few_values_are_classes(tmp_path):
    table = generated_table(120)[["site", "clay"]]
    number = table.index // 3
    table = table.assign(
        estado_id=[f"S{each % 27}" for each in number], county=1001 + number % 30, layer_id=table.index
    )
    table = table.assign(unit=np.array(["0103", "2040"])[number % 2], batch=np.array(["1E5", "2E3"])[number % 2])
    table.assign(region=np.array(["NA", "EU", "AS"])[number % 3]).to_csv(tmp_path / "table.csv", index=False)
    read = ingest(tmp_path / "table.csv", SETTINGS)
    counts = {feature.name: len(feature.classes) for feature in read.features}
    assert counts == {"clay": 0, "estado_id": 27, "county": 30, "unit": 2, "batch": 2, "region": 3}


def test_context_is_told_from_measurements_by_name():
    context = ["coord_x", "coord_y", "Top_depth_cm.x", "layer_bot", "hzdept_r", "Year", "NUTS_0", "state_id", "region"]
    others = ["clay_top", "pH_top", "rain_mm_year", "yield_t_ha_year", "eco_region", "plastic_limit_upper"]
    assert context_columns(context + others) == context


def test_the_lucas_surveys_become_one_table(tmp_path):
    table = ingest(write_lucas(tmp_path), SETTINGS)
    cells, odd = table.cells, {name[:10]: f"14 of {name}" for name in LUCAS}
    assert (len(cells), table.group) == (39, "point_id")
    assert cells[["pH_H2O", "pH_CaCl2", "OC"]].notna().all(axis=None)
    assert cells.loc[odd["LUCAS_2009"], ["point_id", "clay", "silt", "sand", "lat"]].isna().all()
    assert cells.loc[odd["LUCAS_2015"], ["clay", "elevation"]].isna().all()
    assert cells.loc[odd["LUCAS-SOIL"], ["OC", "P"]].tolist() == [5, 5.2]
    assert cells.loc["3 of LUCAS-SOIL-2018.csv", "BD 0-20"] == 1.21
    assert {"SURVEY_DATE", "sample_ID", "Notes"} <= set(table.left_out)
    assert len(set(site_codes(cells, table.group))) == 15


def test_a_release_is_typed_by_its_metadata_and_survives_storing(tmp_path):
    folder = write_release(tmp_path / "release" / "data")
    (folder / "2018").mkdir()
    (folder / "2018" / "c.jpg").touch()
    ingest(folder.parent, SETTINGS).save(tmp_path)
    table = SoilTable.load(tmp_path)
    assert kinds(table) == {"chem:ph": "scalar", "curve": "vector", "zone": "class", "site_photos": "photo"}
    assert set(table.left_out) == {"sample", "story", "gone"}
    assert table.cells["curve"][0] == pytest.approx([0.4, 0.3, np.nan], nan_ok=True)
    assert list(table.cells["site_photos"][2]) == [str(folder / "b.jpg"), str(folder / "2018" / "c.jpg")]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("tabular_meta.json", '{"pH": {"dataclass": "numeric"}}', "none of the features .* It has 'sample'"),
        ("tabular_meta.json", '{"features": []}', "describes no feature"),
        ("tabular_meta.json", "[1", "not a JSON object"),
        (
            "tabular_meta.json",
            '{"curve": {"dataclass": "numeric", "is_array_valued": true, "array_length": 4}}',
            "says 4",
        ),
        ("tabular_data.csv", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("photo_map.json", '{"T1": "a.jpg"}', "no photo of a sample .* It names 'T1'"),
    ],
)
def test_a_release_that_does_not_match_says_what_was_found(tmp_path, file, text, message):
    (write_release(tmp_path / "release") / file).write_text(text)
    with pytest.raises(SoilError, match=message):
        ingest(tmp_path / "release", SETTINGS)


def test_file_names_are_settings(tmp_path):
    (write_release(tmp_path / "release") / "tabular_data.csv").rename(tmp_path / "release" / "fused.csv")
    with pytest.raises(SoilError, match=r"It has 'fused.csv'.* Set soilformer.table_file"):
        ingest(tmp_path / "release", SETTINGS)
    assert len(ingest(tmp_path / "release", SoilFormerSettings(table_file="fused.csv")).cells) == 30


@pytest.fixture
def hub(tmp_path):
    """A loopback server with the part of Hugging Face's interface that a download uses."""
    root, commit, requests = write_release(fusion := tmp_path / "hub" / "datasets" / "fusion").parents[1], "a" * 40, []
    (fusion / "tabular_data.csv").rename(fusion / "data_table.csv")
    (fusion / "photo_map.json").write_text(json.dumps({"none": ["named.jpg"]}))
    for name in ("sources.zip", "datasets/raster.tif", "datasets/other.csv", "datasets/fusion/unnamed.jpg"):
        (root / name).write_text("large")
    (fusion / "named.jpg").write_text("photo")
    files = [path.relative_to(root).as_posix() for path in root.rglob("*.*")]

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(path := unquote(urlsplit(self.path).path))
            if "/resolve/" in path:
                body = (root / path.split("/", 6)[6]).read_bytes()
            elif "/tree/" in path:
                sizes = {name: (root / name).stat().st_size for name in files}
                body = json.dumps(
                    [{"type": "file", "path": n, "size": s, "oid": commit} for n, s in sizes.items()]
                ).encode()
            else:
                body = json.dumps(
                    {"id": "soil/mega", "sha": commit, "siblings": [{"rfilename": n} for n in files]}
                ).encode()
            self.send_response(200 if "soil/mega" in path else 404)
            for header in {"Content-Length": len(body), "ETag": f'"{len(body)}"', "X-Repo-Commit": commit}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_a_release_is_downloaded_once(hub, tmp_path):
    endpoint, requests = hub
    settings = SoilFormerSettings(repository="soil/mega", endpoint=endpoint)
    release.download(settings, tmp_path / "copy")
    assert len(ingest(tmp_path / "copy", replace(settings, photos=False)).features) == 3
    fetched = {path.split("/")[-1] for path in requests if "/resolve/" in path}
    assert fetched == {"data_table.csv", "tabular_meta.json", "photo_map.json", "named.jpg"}
    requests.clear()
    release.download(settings, tmp_path / "copy")
    assert not requests


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"repository": "soil/none"}, "cannot be downloaded"), ({"meta_file": "m.json"}, "fusion/tabular_meta.json")],
)
def test_a_failed_download_says_why(hub, tmp_path, settings, message):
    with pytest.raises(SoilError, match=message):
        release.download(SoilFormerSettings(**{"repository": "soil/mega", "endpoint": hub[0]} | settings), tmp_path)


def test_sites_are_told_by_coordinates_where_the_group_is_blank_or_absent():
    table = pd.DataFrame(
        {"farm": ["a", "a", None, "b", None, None], "Lat": [1, 2, 2, 3, None, None], "Long": [5, 6, 6, 7, 7, None]}
    )
    assert site_codes(table, "farm").tolist() == [0, 0, 0, 1, 1, 2]
    assert site_codes(table, None).tolist() == [0, 1, 1, 2, 2, 3]


def test_the_real_tables(real_data):
    sodah = ingest(real_data / "soil_tables" / "sodah_layers.parquet", SETTINGS)
    assert (sodah.group, set(sodah.left_out)) == ("site_code", {"location_name", "data_file", "observation_date"})
    kssl = ingest(real_data / "soil_tables" / "kssl_kansas.parquet", SETTINGS)
    assert list(kssl.left_out) == ["smp_id"]
    assert len(set(site_codes(kssl.cells, kssl.group))) == 420
