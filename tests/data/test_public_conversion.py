"""Each data set, downloaded from a loopback server, against its reference copy."""

import csv
import gzip
import tarfile

import numpy as np
import pandas as pd
import pytest
from upstream_server import serving

from affectscope.data.public import DATA_SETS, li2023, prepared, sources
from affectscope.data.public.sources import find_sources, sources_of

WITHOUT_LABELS = {
    "score_emotional_PCs.csv": ("attribute_scores.csv", 1, b"\n"),
    "dist_emotional_PCs.csv": ("attribute_rdms.csv", 2, b"\n"),
    "RoBERTa_neurons_rank.csv": ("neuron_ranks.csv.gz", 1, b"\n"),
    "features_description.csv": ("feature_descriptions.csv", 0, b"\r\n"),
}
"""Sources with no sample. A reference file less its first columns has their published checksum."""


@pytest.fixture
def server(real_data, tmp_path):
    with serving(tmp_path) as server:
        yield server


@pytest.fixture(scope="module")
def manifest(upstream):
    with (upstream / "manifest.csv").open() as rows:
        return list(csv.DictReader(rows))


def offer_samples(server, upstream, manifest, name):
    for row in manifest:
        sample = upstream / name / row["path"]
        if row["dataset"] == name and sample.exists():
            server.files[row["path"]] = sample.read_bytes()
            if row["copy"] != "identical":
                server.offer_altered(row["path"], sample.read_bytes())


def contents(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def differing(folder, reference, files):
    return [file for file in files if contents(folder / file) != contents(reference / file)]


def assert_nothing_personal_is_left(data_folder):
    for path in filter(lambda path: path.is_file(), data_folder.rglob("*")):
        assert b"DUMMY" not in contents(path), path


def test_the_package_pins_the_published_addresses_and_checksums(manifest, monkeypatch):
    monkeypatch.delenv("AFFECTSCOPE_MIRROR", raising=False)
    published = {(row["url"], int(row["bytes"]), row["sha256"]) for row in manifest}
    ours = {(each.url, each.size, each.sha256) for name in DATA_SETS for each in sources_of(name)}
    assert len(ours) > 1000
    assert ours <= published


def test_the_manifest_keeps_the_authors_order_of_emotions(upstream):
    order = (upstream / "li2023/Data/preprocessed/reordered_emotions.csv").read_text().split()
    assert li2023._emotions() == order


def test_li2023_tables(server, upstream, manifest, real_data, tmp_path):
    offer_samples(server, upstream, manifest, "li2023")
    with tarfile.open(upstream / "li2023/lesion_json.tar.gz") as archive:
        server.files |= {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}
    for pattern, (file, n_labels, line_end) in WITHOUT_LABELS.items():
        lines = contents(real_data / "li2023" / file).splitlines()
        (source,) = find_sources("li2023", pattern)
        server.files[source.path] = b"".join(x.split(b",", n_labels)[-1] + line_end for x in lines)
    files = [file for file in DATA_SETS["li2023"].files if file != "activations.npz"]
    for file in files:
        prepared("li2023", file)
    assert differing(tmp_path / "li2023", real_data / "li2023", files) == []
    assert_nothing_personal_is_left(tmp_path)


def test_li2023_activations(server, upstream, manifest, real_data, tmp_path, monkeypatch):
    offer_samples(server, upstream, manifest, "li2023")
    reference = dict(np.load(real_data / "li2023/activations.npz"))
    rows = [list(reference["emotions"]).index(emotion) for emotion in ("joy", "grief")]
    columns = [list(reference["seeds"]).index(seed) for seed in (1, 42)]
    expected = reference["activations"][np.ix_(rows, columns)]
    four = find_sources("li2023", "joy-1.csv", "joy-42.csv", "grief-1.csv", "grief-42.csv")
    for source, values in zip(four[1:3], (expected[0, 1], expected[1, 0]), strict=True):
        lines = (",".join(np.arange(len(values)).astype(str)), ",".join(values.astype(str)), "")
        server.files[source.path] = "\n".join(lines).encode()
    monkeypatch.setattr(sources, "sources_of", lambda name: four)
    with np.load(prepared("li2023", "activations.npz") / "activations.npz") as made:
        np.testing.assert_array_equal(made["activations"], expected, strict=True)
        assert (list(made["emotions"]), list(made["seeds"])) == (["joy", "grief"], [1, 42])


def test_skerry2015(server, upstream, manifest, real_data):
    offer_samples(server, upstream, manifest, "skerry2015")
    files = DATA_SETS["skerry2015"].files
    assert differing(prepared("skerry2015"), real_data / "skerry2015", files) == []


def test_envent_samples(server, upstream, manifest, real_data, tmp_path):
    offer_samples(server, upstream, manifest, "envent")
    folder = prepared("envent")
    made, reference = (pd.read_csv(f / "generation.csv") for f in (folder, real_data / "envent"))
    pd.testing.assert_frame_equal(made.drop(columns="split"), reference.drop(columns="split")[:200])
    made, reference = (contents(f / "readers.csv").split() for f in (folder, real_data / "envent"))
    assert len(made) == 201
    assert set(made) <= set(reference)
    assert_nothing_personal_is_left(tmp_path)


def test_envent_splits_at_full_size(server, real_data):
    files = DATA_SETS["envent"].files
    texts, readers = (pd.read_csv(real_data / "envent" / f, keep_default_na=False) for f in files)
    texts = texts.drop(columns="split")
    readers = readers.rename(columns={"reader_emotion": "annotator_emotion"})[::-1]
    for source, table in zip(sources_of("envent"), (texts, readers), strict=True):
        server.offer_altered(source.path, table.to_csv(index=False).encode("cp1252"))
    assert differing(prepared("envent"), real_data / "envent", files) == []


@pytest.mark.parametrize("name", ["goemotions", "emoji"])
def test_sets_that_keep_their_format(server, real_data, name):
    renamed = {"labels.txt": "emotions.txt", "emoji_unicode.csv": "deepmoji_emoji_unicode.csv"}
    for source in sources_of(name):
        file = source.path.rpartition("/")[2]
        server.files[source.path] = (real_data / name / renamed.get(file, file)).read_bytes()
        if file.endswith("_text.txt"):
            server.offer_altered(source.path, server.files[source.path])
    assert differing(prepared(name), real_data / name, DATA_SETS[name].files) == []


def test_a_filled_data_folder_needs_no_download(server, real_data, monkeypatch):
    monkeypatch.setenv("AFFECTSCOPE_DATA", str(real_data))
    assert [prepared(name) for name in DATA_SETS] == [real_data / name for name in DATA_SETS]
    assert not server.requests
