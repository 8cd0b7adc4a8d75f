import io
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pytest import approx

from imgphyto import plankton
from imgphyto.plankton.labels import find_labelled
from imgphyto.records.errors import InputError
from imgphyto.synthetic.ifcb_bins import write_bin

BIN = "D20240501T080756_IFCB202"


@pytest.fixture
def raw(tmp_path, five_images):
    write_bin(
        tmp_path / "raw", BIN, five_images, header={"gpsLatitude": 41.5, "gpsLongitude": -70.7}
    )
    return tmp_path / "raw"


@pytest.fixture
def results(classified):
    table = classified(BIN, [2, 1, 1, 1], skill=20)
    table.loc[4, "class"] = "unclassified"
    return table


def masks_in(path):
    with zipfile.ZipFile(path) as archive:
        return {
            name: np.array(Image.open(io.BytesIO(archive.read(name))))
            for name in archive.namelist()
        }


def test_the_dashboards_files_are_where_it_looks(raw, results, five_images, tmp_path):
    out, day = tmp_path / "out", "D2024/D20240501"
    plankton.export(raw, out, format="dashboard", results=results, workers=1)
    features = pd.read_csv(out / f"features/{day}/{BIN}_fea_v4.csv")
    assert list(features) == ["roi_number", *plankton.V4_NAMES]
    masks = masks_in(out / f"blobs/{day}/{BIN}_blobs_v4.zip")
    assert list(masks) == [f"{id_}.png" for id_ in results["id"]]
    assert [mask.shape for mask in masks.values()] == [image.shape for image in five_images]
    assert [np.count_nonzero(mask) for mask in masks.values()] == features["summedArea"].tolist()
    with h5py.File(out / f"class/{day}/{BIN}_class.h5") as file:
        assert file["output_scores"][()] == approx(results.filter(like="score_").to_numpy())
        assert file["roi_numbers"][()].tolist() == [1, 2, 3, 4, 5]
        assert file["class_name"].asstr()[()].tolist() == results["class"].tolist()
    read_back = plankton.abundance(out, pixels_per_um=1).table
    assert read_back["count"].sum() == 5 and read_back["diameter_um"].notna().any()


def test_a_half_copied_bin_gets_no_files(raw, tmp_path, cli):
    (raw / f"{BIN}.roi").write_bytes(b"short")
    done = cli("plankton", "export", raw, "--format", "dashboard", "-o", tmp_path / "out")
    assert done.code == 1 and "still be copying" in done.err
    assert not list(tmp_path.glob(f"out/**/{BIN}*"))


def test_our_v4_files_equal_whois(real_data, tmp_path):
    theirs = real_data / "plankton/products/whoi_v4"
    plankton.export(
        real_data / "plankton/bins/IFCB5_2012_028_081515.roi", tmp_path, format="whoi", workers=1
    )
    files = sorted(path.relative_to(theirs) for path in theirs.rglob("IFCB*"))
    assert sorted(path.relative_to(tmp_path) for path in tmp_path.rglob("IFCB*")) == files
    for file in files:
        if file.suffix == ".zip":
            np.testing.assert_equal(masks_in(tmp_path / file), masks_in(theirs / file))
        else:
            pd.testing.assert_frame_equal(
                pd.read_csv(tmp_path / file), pd.read_csv(theirs / file), rtol=0.01
            )


def test_images_keep_their_pixels_in_a_folder_per_class(raw, results, five_images, tmp_path):
    out = tmp_path / "out"
    plankton.export(raw, out, format="images", results=results, class_map={"nano": "../n/a"})
    folders = results["class"].replace("nano", "_._n_a")
    for id_, folder, image in zip(results["id"], folders, five_images, strict=True):
        assert np.array_equal(Image.open(out / folder / f"{id_}.png"), image)
    with pytest.raises(InputError, match="not empty"):
        plankton.export(raw, out, format="images", results=results)


def test_image_files_are_copied_and_equal_names_kept_apart(tmp_path, five_images):
    for folder, image in zip("ab", five_images, strict=False):
        (tmp_path / folder).mkdir()
        Image.fromarray(image).save(tmp_path / folder / "1.jpg")
    labels = pd.DataFrame({"id": ["a/1.jpg", "b/1.jpg"], "class": "x"})
    plankton.export(tmp_path, tmp_path / "out", format="images", labels=labels)
    copies = [path.read_bytes() for path in sorted(tmp_path.glob("out/x/*"))]
    assert copies == [(tmp_path / name).read_bytes() for name in labels["id"]]


@pytest.fixture
def archive(raw, results, tmp_path):
    labels = pd.DataFrame({"id": results["id"][:1], "class": "Copépode"})
    options = {"results": results, "labels": labels, "samples": raw, "workers": 1}
    return plankton.export(raw, tmp_path / "upload.zip", format="ecotaxa", **options).output


def test_pyecotaxa_reads_our_archive(archive, results, five_images):
    with pytest.importorskip("pyecotaxa.archive").Archive(archive) as opened:
        opened.validate()
        ((_, table),) = opened.iter_tsv()
        assert np.array_equal(Image.open(opened.open(table["img_file_name"][2])), five_images[2])
    assert table["object_id"].tolist() == results["id"].tolist()
    statuses = table["object_annotation_status"].fillna("").tolist()
    assert statuses == ["validated", "predicted", "predicted", "predicted", ""]
    first = table.iloc[0]
    assert (first["object_annotation_category"], first["object_date"], first["object_time"]) == (
        "Copépode",
        "20240501",
        "080756",
    )
    assert (first["object_lat"], first["sample_volume_ml"]) == approx((41.5, 4.75))


def test_predictions_in_our_archive_never_come_back_as_labels(archive):
    assert find_labelled(archive, archive).class_of == {f"{BIN}_00001.png": "Copépode"}


def test_darwin_core_tables_join_up(raw, results, tmp_path, cli):
    plankton.abundance(results, tmp_path / "a.csv", samples=raw, pixels_per_um=3, workers=1)
    (tmp_path / "map.csv").write_text(
        "class,scientific_name,aphia_id\nChaetoceros_sp,Chaetoceros,148985\nciliate,Ciliophora,\n"
    )
    done = cli(
        "plankton",
        "export",
        tmp_path / "a.csv",
        "--format",
        "darwin-core",
        "--class-map",
        tmp_path / "map.csv",
        "-o",
        tmp_path / "dwc",
    )
    assert done.code == 0
    event, occurrence, facts = (
        pd.read_csv(tmp_path / f"dwc/{name}.csv")
        for name in ("event", "occurrence", "extendedmeasurementorfact")
    )
    assert event[["eventID", "eventDate", "sampleSizeValue"]].to_numpy().tolist() == [
        [BIN, "2024-05-01T08:07:56Z", 4.75]
    ]
    assert occurrence["scientificName"].tolist() == ["Chaetoceros", "Ciliophora"]
    assert occurrence["scientificNameID"][0] == "urn:lsid:marinespecies.org:taxname:148985"
    assert set(occurrence["identificationVerificationStatus"]) == {"PredictedByMachine"}
    abundance = occurrence.merge(facts).query("measurementType == 'Abundance'")["measurementValue"]
    assert abundance.tolist() == approx(
        [(results["class"] == c).sum() / 4.75 for c in ("Chaetoceros_sp", "ciliate")]
    )


def test_plain_csv_keeps_every_score(tmp_path):
    results = pd.DataFrame(
        {"pid": [f"{BIN}_00001", f"{BIN}_00002"], "a": [0.75, 0.25], "Unclassified": [0.25, 0.75]}
    )
    plankton.export(results, tmp_path / "out.csv", format="csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert table["class"].tolist() == ["a", "unclassified"]
    assert table["score_unclassified"].tolist() == [0.25, 0.75]


def test_an_option_that_a_format_would_ignore_is_refused(raw, results, tmp_path):
    with pytest.raises(InputError, match="no use for results"):
        plankton.export(raw, tmp_path / "out", format="whoi", results=results)
