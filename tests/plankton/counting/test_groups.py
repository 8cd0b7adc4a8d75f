import pandas as pd
import pytest
from pytest import approx

from imgphyto import plankton
from imgphyto.io.class_map import ClassMap
from imgphyto.plankton.counting.concentrations import read_abundance
from imgphyto.records.errors import InputError

VOLUMES = pd.DataFrame({"sample": ["pier"], "volume_ml": 2.0})
TAXA = pd.DataFrame(
    {
        "class": ["D_acuta", "D_norvegica", "Skel", "dirt"],
        "kind": ["protist", "protist", "diatom", "not living"],
        "genus": ["Dinophysis", "dinophysis", "Skeletonema", None],
        "harmful": ["yes", "yes", "no", None],
        "cells_per_image": [1, 1, 5, None],
    }
)


def counted(counts, group, output=None, class_map=TAXA):
    classes = pd.Series(list(counts)).repeat(list(counts.values())).tolist()
    results = pd.DataFrame({"class": classes, "EquivDiameter": 12.0, "summedBiovolume": 1000.0})
    results["id"] = [f"pier/{number}.png" for number in results.index]
    settings = {"samples": VOLUMES, "class_map": class_map, "pixels_per_um": 1}
    return plankton.abundance(results, output, group=group, **settings)


COUNTS = {"D_acuta": 30, "D_norvegica": 70, "Skel": 10, "dirt": 500}


def test_one_run_gives_classes_genera_and_living_carbon():
    found = counted(COUNTS, ["genus", "harmful", "living"])
    table = found.table.set_index("class")
    assert table["count"][table["rank"] != "class"].to_dict() == {
        "Dinophysis (genus)": 100,
        "Skeletonema (genus)": 10,
        "harmful (all)": 100,
        "living (all)": 110,
    }
    # Garwood's limits for 100.
    limits = table.loc["Dinophysis (genus)", ["count_low", "count_high"]]
    assert limits.tolist() == approx([81.4, 121.6], abs=1)
    carbon_pg = 0.216 * (100 * 1000**0.939 + 10 * 5 * 200**0.939)
    assert table.loc["living (all)", "carbon_ug_per_l"] == approx(carbon_pg / 2000, rel=0.002)
    assert table.loc["living (all)", "cells_per_ml"] == approx(75)
    assert found.settings["groups"]["harmful (all)"] == ["D_acuta", "D_norvegica"]
    assert any("no genus" in note and "dirt" in note for note in found.notes)


def test_sums_come_only_when_asked_for_and_our_readers_leave_them_out(tmp_path):
    assert counted(COUNTS, ()).table["count"].sum() == 610
    found = counted(COUNTS, "kind", tmp_path / "out.csv")
    assert found.table["count"].sum() == 2 * 610 and any("rank" in note for note in found.notes)
    assert read_abundance(tmp_path / "out.csv")["count"].sum() == 610


def test_classes_of_unknown_kind_raise_only_the_upper_limit_of_the_living():
    row = counted({"D_acuta": 100, "blob": 300}, "living").table.iloc[-1]
    assert (row["count"], row["flags"]) == (100, "kinds_unknown")
    assert row["count_low"] < 100 and row["count_high"] > 400


@pytest.mark.parametrize(("stated", "cells"), [(4, 4), (None, 1)])
def test_the_upper_limit_of_living_cells_has_those_of_unknown_kind(stated, cells):
    taxa = pd.concat([TAXA, pd.DataFrame({"class": ["blob"], "cells_per_image": [stated]})])
    row = counted({"D_acuta": 100, "Skel": 100, "blob": 300}, "living", None, taxa).table.iloc[-1]
    total, variance = 100 + 100 * 5 + 300 * cells, 100 + 100 * 5**2 + 300 * cells**2
    assert row["cells_per_ml"] == approx(600 / 2)
    assert row["cells_per_ml_high"] == approx((total + 1.96 * variance**0.5) / 2, rel=0.01)


def test_a_group_lacks_what_one_of_its_classes_lacks():
    row = counted(COUNTS, "site", class_map=TAXA.assign(site="here")).table.iloc[-1]
    assert row["biovolume_um3_per_ml"] == approx(610 * 1000 / 2)
    assert row.filter(regex="^c(ells|arbon_ug)").isna().all()


def test_a_column_titled_group_merges_classes_unless_it_is_asked_for_as_one():
    taxa = TAXA[["class", "genus"]].rename(columns={"genus": "group"})
    assert "D_acuta" not in counted(COUNTS, (), class_map=taxa).classes
    table = counted(COUNTS, "group", class_map=taxa).table.set_index("class")
    assert table["count"][["D_acuta", "Dinophysis (group)"]].tolist() == [30, 100]


def test_a_rank_that_the_map_lacks_or_contradicts_is_refused():
    with pytest.raises(InputError, match=r"no column 'family'.*genus"):
        counted(COUNTS, "family")
    merged = TAXA[["class", "genus"]].assign(new_class="one")
    assert counted(COUNTS, (), class_map=merged).classes == ["one"]
    with pytest.raises(InputError, match="gives one the genus Dinophysis and"):
        counted(COUNTS, "genus", class_map=merged)


def test_confusions_within_a_group_do_not_widen_it(classified, calibration, tmp_path):
    taxa = pd.DataFrame({"class": calibration.classes[1:], "size": "any", "kind": "protist"})
    results = classified("pier", [100] * 4)
    table = plankton.abundance(results, calibration=calibration, class_map=taxa, group="size").table
    assert table[["count_low", "count_high"]].iloc[-1].tolist() == approx([361.8, 441.2], abs=2)


def test_a_calibration_keeps_cells_and_ranks(classified, tmp_path):
    taxa = pd.DataFrame({"class": ["ciliate", "nano"], "diet": "mixed", "cells_per_image": 2})
    results = classified("pier", [50] * 4)
    plankton.calibrate(results, tmp_path / "c", labels=results, class_map=taxa)
    found = plankton.abundance(results, samples=VOLUMES, calibration=tmp_path / "c", group="diet")
    row = found.table.iloc[-1]
    assert (row["class"], row["cells_per_ml"]) == ("mixed (diet)", approx(row["corrected_count"]))


def test_smhis_lookup_is_a_class_map_as_it_is(real_data):
    smhi = real_data / "plankton/products/smhi"
    lookup = ClassMap.load(smhi / "taxa_lookup.csv")
    assert lookup.scientific_names["Dinophysis_acuta"] == "Dinophysis acuta"
    assert lookup.aphia_ids["Dinophysis_acuta"] == "109604" and "Beads" not in lookup.aphia_ids
    found = plankton.abundance(
        smhi / "D20220522T000439_IFCB134_class.h5",
        class_map=smhi / "taxa_lookup.csv",
        group=["scientific_name", "HAB", "living"],
    )
    assert "Dinophysis_norvegica" in found.settings["groups"]["HAB (all)"]
    assert len(found.settings["groups"]["Nodularia spumigena (scientific_name)"]) == 2
    assert any("Eutreptiella_spp (it has Eutreptiella_sp)" in note for note in found.notes)
