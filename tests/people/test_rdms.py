import numpy as np
import pandas as pd
import pytest
from rsatoolbox.rdm import RDMs, load_rdm
from scipy.io import savemat
from scipy.spatial.distance import squareform

from affectscope.errors import InputError
from affectscope.people.rdm_files import hdf5_bytes
from affectscope.people.rdms import read_rdms
from affectscope.people.settings import RdmFile

NAMES = ["joy", "fear", "anger", "pride", "shame"]
WANTED = ["Anger", "Fear", "Joy", "Pride"]
ORDER = np.ix_([2, 1, 0, 3], [2, 1, 0, 3])
CELLS = np.random.default_rng(0).uniform(1, 9, (3, 10)).round(2)
PEOPLE = np.stack([squareform(cells) for cells in CELLS])
EXPECTED = np.stack([matrix[ORDER] for matrix in PEOPLE])


def read(path, **settings):
    return read_rdms([RdmFile(path=path, **settings)], WANTED)


def labelled(values):
    return pd.DataFrame(values, NAMES, NAMES)


def test_an_asymmetric_table_is_joined_by_name_and_keeps_both_triangles(tmp_path):
    values = np.random.default_rng(1).integers(1, 99, (5, 5)).astype(float)
    labelled(values)[NAMES[::-1]].to_csv(tmp_path / "RTPJ.csv")
    np.fill_diagonal(values, 0)
    np.testing.assert_array_equal(read(tmp_path)["RTPJ"], [values[ORDER]])


@pytest.mark.parametrize("filler", [np.nan, 0])
def test_one_triangle_stands_for_both(tmp_path, filler):
    labelled(np.where(np.tri(5), PEOPLE[0], filler)).to_csv(tmp_path / "V1.csv")
    np.testing.assert_array_equal(read(tmp_path / "V1.csv")["V1"], EXPECTED[:1])


def save_structs(path, names):
    structs = np.array(list(zip(PEOPLE, names, strict=True)), [("RDM", "O"), ("name", "O")])
    savemat(path, {"RDMs": structs, "labels": np.array(NAMES, object)})


def save_hdf5(path, **described):
    RDMs(CELLS, rdm_descriptors=described, pattern_descriptors={"conds": NAMES}).save(str(path))


def save_tables(folder, paths):
    for path, matrix in zip(paths, PEOPLE, strict=False):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        labelled(matrix).to_csv(folder / f"{path}.csv")


@pytest.mark.parametrize(
    "layout", ["stacked", "subfolder", "matlab", "matlab vectors", "matlab structs", "rsatoolbox"]
)
def test_participants_in_every_layout_give_the_same_matrices(tmp_path, layout):
    names = np.array(NAMES, object)
    if layout == "stacked":
        frames = {f"p{i}": labelled(matrix) for i, matrix in enumerate(PEOPLE)}
        pd.concat(frames, names=["participant", "emotion"]).to_csv(tmp_path / "V1.csv")
    elif layout == "subfolder":
        save_tables(tmp_path, ["V1/p0", "V1/p1", "V1/p2"])
    elif layout == "matlab":
        savemat(tmp_path / "V1.mat", {"rdms": np.moveaxis(PEOPLE, 0, -1), "labels": names})
    elif layout == "matlab vectors":
        savemat(tmp_path / "V1.mat", {"rdms": CELLS, "labels": NAMES})
    elif layout == "matlab structs":
        save_structs(tmp_path / "all.mat", ["V1 | p0", "V1 | p1", "V1 | p2"])
    else:
        save_hdf5(tmp_path / "all.h5", roi=["V1"] * 3, subj=[1, 2, 3])
    regions = read(tmp_path)
    assert list(regions) == ["V1"]
    np.testing.assert_array_equal(regions["V1"], EXPECTED)


@pytest.mark.parametrize("layout", ["structs", "rsatoolbox", "files"])
def test_a_participants_runs_are_averaged(tmp_path, layout):
    if layout == "structs":
        save_structs(tmp_path / "all.mat", ["V1 | s1 | run1", "V1 | s2 | run1", "V1 | s1 | run2"])
    elif layout == "rsatoolbox":
        save_hdf5(tmp_path / "V1.h5", subj=[1, 2, 1])
    else:
        save_tables(tmp_path, ["V1/sub-01_run-1", "V1/sub-02_run-1", "V1/sub-01_run-2"])
    np.testing.assert_allclose(read(tmp_path)["V1"], [EXPECTED[::2].mean(axis=0), EXPECTED[1]])


def test_sessions_without_a_subject_are_one_person(tmp_path):
    save_structs(tmp_path / "a.mat", [f"V1 | Session: {i}" for i in range(3)])
    save_hdf5(tmp_path / "b.h5", roi=["V2"] * 3, session=[1, 2, 3])
    regions = read(tmp_path)
    np.testing.assert_allclose([regions["V1"], regions["V2"]], [[EXPECTED.mean(axis=0)]] * 2)


@pytest.mark.parametrize(
    ("form", "region"),
    [
        ("sub-0{}/V1", "V1"),
        ("sub-0{}/ses-1/V1", "V1"),
        ("Subject {0}/Subject {0}_V1", "V1"),
        ("V1_s0{}", "V1"),
        ("10{}/V1", "V1"),
        ("S1/sub-0{}", "S1"),
        ("left/V1/p{}", "left V1"),
    ],
)
def test_an_id_in_a_path_is_a_participant_and_no_region(tmp_path, form, region):
    save_tables(tmp_path, map(form.format, range(3)))
    regions = read(tmp_path)
    assert list(regions) == [region]
    np.testing.assert_array_equal(regions[region], EXPECTED)


@pytest.mark.parametrize("form", ["sub-0{}", "p{}", "p{}/S1", "AB{}X/V1"])
def test_a_path_that_leaves_the_region_in_doubt_needs_the_setting(tmp_path, form):
    save_tables(tmp_path, map(form.format, range(3)))
    with pytest.raises(InputError, match="unclear which brain region"):
        read(tmp_path)
    np.testing.assert_array_equal(read(tmp_path, region="V1")["V1"], EXPECTED)


def test_regions_that_look_like_ids_stay_regions(tmp_path):
    save_tables(tmp_path, ["S1", "V1", "p32"])
    assert list(read(tmp_path)) == ["S1", "V1", "p32"]


def test_matlab_variables_named_after_people_are_participants(tmp_path):
    savemat(tmp_path / "V1.mat", {f"sub0{i}": matrix for i, matrix in enumerate(PEOPLE)})
    np.testing.assert_array_equal(read(tmp_path, emotions=NAMES)["V1"], EXPECTED)


@pytest.mark.parametrize("axis", [0, 2])
def test_as_many_participants_as_emotions_are_told_apart_by_the_diagonals(tmp_path, axis):
    people = np.stack([squareform(c) for c in np.random.default_rng(2).uniform(1, 9, (5, 10))])
    savemat(path := tmp_path / "V1.mat", {"rdms": np.moveaxis(people, 0, axis)})
    np.testing.assert_array_equal(read(path, emotions=NAMES)["V1"], [m[ORDER] for m in people])
    savemat(path, {"rdms": np.moveaxis(people + 0.5, 0, axis)})
    with pytest.raises(InputError, match="unclear which dimension"):
        read(path, emotions=NAMES)


def test_rows_without_names_are_never_matched_by_position(tmp_path):
    savemat(path := tmp_path / "V1.mat", {"rdm": PEOPLE[0]})
    with pytest.raises(InputError, match="order of its rows is unknown"):
        read(path)
    np.testing.assert_array_equal(read(path, emotions=NAMES)["V1"], EXPECTED[:1])


def test_rsatoolbox_reads_what_we_write(tmp_path):
    names = [*NAMES[:4], "Ärger"]
    (path := tmp_path / "out.h5").write_bytes(hdf5_bytes({"a": CELLS[0], "b": CELLS[1]}, names))
    loaded = load_rdm(str(path))
    np.testing.assert_array_equal(loaded.get_matrices(), PEOPLE[:2])
    assert list(loaded.pattern_descriptors["emotion"]) == names
    assert list(loaded.rdm_descriptors["features"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (labelled(PEOPLE[0]).drop(index="joy", columns="joy"), "'Joy' is in the study but not"),
        (labelled(PEOPLE[0]).replace(PEOPLE[0, 0, 1], np.nan), "no value for 'Fear' and 'Joy'"),
        (labelled(1 - PEOPLE[0] / 10), "holds similarities"),
        (pd.concat([labelled(PEOPLE[0]), labelled(PEOPLE[1])]), "two rows for"),
    ],
)
def test_a_faulty_matrix_is_named(tmp_path, frame, message):
    frame.to_csv(tmp_path / "V1.csv")
    with pytest.raises(InputError, match=message):
        read(tmp_path)


@pytest.mark.parametrize("name", ["V1.mat", "V1.h5"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("not a matrix " * 20)
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        read(tmp_path)


def test_a_grid_of_structs_gives_regions_and_people(tmp_path):
    grid = np.empty((2, 3, 2), [("RDM", object), ("name", object)])
    for r, p, s in np.ndindex(grid.shape):
        grid[r, p, s] = (
            PEOPLE[p] * (1 + r) * (1 + 2 * s),
            f"{['V1', 'IT'][r]} | P{p} | Session: {s}",
        )
    savemat(tmp_path / "all.mat", {"RDMs": grid})
    regions = read(tmp_path, emotions=NAMES)
    np.testing.assert_allclose([regions["V1"], regions["IT"]], [2 * EXPECTED, 4 * EXPECTED])


def test_a_name_that_people_share_is_their_region(tmp_path):
    save_hdf5(tmp_path / "all.h5", name=["V1", "V1", "IT"], subj=[1, 2, 1])
    regions = read(tmp_path)
    np.testing.assert_array_equal([*regions["V1"], *regions["IT"]], EXPECTED)


def test_an_unknown_descriptor_is_neither_averaged_nor_taken_for_people(tmp_path):
    for people in ({}, {"subj": [1, 1, 1]}):
        (path := tmp_path / "all.h5").unlink(missing_ok=True)
        save_hdf5(path, roi=["V1"] * 3, time=[0, 0.1, 0.2], **people)
        with pytest.raises(InputError, match="descriptor 'time'"):
            read(path)
    averaged = read(path, columns={"run": "time"})["V1"]
    np.testing.assert_allclose(averaged, [EXPECTED.mean(axis=0)])
    assert len(read(path, columns={"region": "time"})) == 3


def test_an_unknown_field_or_dimension_in_matlab_is_refused(tmp_path):
    save_structs(path := tmp_path / "V1.mat", [f"V1 | P1 | {ms} ms" for ms in (0, 100, 200)])
    with pytest.raises(InputError, match="differ in more than"):
        read(path)
    savemat(path, {"rdms": np.stack([np.moveaxis(PEOPLE, 0, -1)] * 2, axis=-1)})
    with pytest.raises(InputError, match="which dimension holds"):
        read(path, emotions=NAMES)
