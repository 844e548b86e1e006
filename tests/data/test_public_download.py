import io
import pickle
import socket
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from itertools import repeat
from types import SimpleNamespace

import pytest
import requests
from upstream_server import serving

from affectscope.data.public import DATA_SETS, data_folder, host, pickles, prepared
from affectscope.data.public.prepare import RECIPES
from affectscope.data.public.sources import find_sources, sources_of
from affectscope.errors import InputError

TRAIN = "data/original/train.tsv"


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as server:
        for source in sources_of("goemotions"):
            server.offer_altered(source.path, f"made up for {source.path}\n".encode() * 50)
        yield server


@pytest.fixture
def no_network(server, monkeypatch):
    with socket.socket() as deaf:  # bound, so that nobody else has the port, but not listening
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AFFECTSCOPE_MIRROR", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        yield


def files_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]
    return sorted(path.relative_to(folder).as_posix() for path in paths)


@pytest.mark.parametrize("name", DATA_SETS)
def test_the_recipes_make_every_file_and_use_every_source_once(name):
    outputs = [file for recipe in RECIPES[name] for file in recipe.outputs]
    used = [source for recipe in RECIPES[name] for source in find_sources(name, *recipe.inputs)]
    assert sorted(outputs) == sorted(DATA_SETS[name].files)
    assert sorted(used, key=str) == sorted(sources_of(name), key=str)


def test_a_set_is_downloaded_once_with_its_credit_and_licence(server, tmp_path, capsys):
    with ThreadPoolExecutor(3) as threads:
        assert set(threads.map(prepared, ["goemotions"] * 3)) == {tmp_path / "goemotions"}
    assert (tmp_path / "goemotions/train.tsv").read_bytes() == server.files[TRAIN]
    assert list(server.requests.values()) == [1] * 4
    said = capsys.readouterr()
    assert (said.out, said.err.count("Demszky"), said.err.count("CC BY 4.0")) == ("", 1, 1)


def test_only_what_a_file_needs_is_downloaded(server, tmp_path):
    prepared("goemotions", "train.tsv")
    assert files_in(tmp_path) == ["goemotions/train.tsv"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("cut off", "cut off"), ("corrupt", "SHA-256"), ("longer", "SHA-256"), ("absent", "404")],
)
def test_a_bad_download_leaves_nothing_and_a_good_one_mends_it(server, tmp_path, fault, cause):
    server.faults[TRAIN] = repeat(fault)
    with pytest.raises(InputError, match=f"train.tsv: [^.]*{cause}"):
        prepared("goemotions")
    assert files_in(tmp_path) == ["goemotions/emotions.txt"]
    server.faults[TRAIN] = iter([fault, fault])
    assert (prepared("goemotions") / "train.tsv").read_bytes() == server.files[TRAIN]


def test_without_network_the_message_can_be_followed(server, no_network, tmp_path):
    with pytest.raises(InputError, match="no connection") as refusal:
        prepared("goemotions")
    lines = str(refusal.value).splitlines()[1:]
    for url, place in zip(lines[::2], lines[1::2], strict=True):
        path = tmp_path / place.strip().removeprefix("as ")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(server.files[url.split("/", 6)[6]])
    prepared("goemotions")
    assert files_in(tmp_path) == sorted(f"goemotions/{f}" for f in DATA_SETS["goemotions"].files)


def test_a_long_list_of_files_to_save_goes_to_a_file(no_network, tmp_path):
    with pytest.raises(InputError, match=r"316 more, all listed in .*li2023\.tsv"):
        prepared("li2023", "activations.npz")
    assert len((tmp_path / "downloads/li2023.tsv").read_text().splitlines()) == 324


def test_a_wrong_file_saved_by_hand_is_named_and_kept(server, tmp_path):
    path = tmp_path / "downloads/goemotions" / TRAIN
    path.parent.mkdir(parents=True)
    path.write_text("<html>")
    with pytest.raises(InputError, match=r"train\.tsv is not the published file"):
        prepared("goemotions")
    assert path.exists()


def test_a_long_download_resumes(server, tmp_path, monkeypatch):
    some = find_sources("li2023", "joy-*.csv")
    for source in some:
        server.offer_altered(source.path, b"0,1\n0.5,-2\n")
    some = find_sources("li2023", "joy-*.csv")
    monkeypatch.setattr("affectscope.data.public.sources.sources_of", lambda name: some)
    server.faults[some[-1].path] = iter(["cut off"] * 3)
    with pytest.raises(InputError, match="cut off"):
        prepared("li2023", "activations.npz")
    prepared("li2023", "activations.npz")
    assert [server.requests[source.path] for source in some] == [1] * 11 + [4]
    assert files_in(tmp_path) == ["li2023/activations.npz"]


@pytest.fixture
def waits(monkeypatch):
    """The seconds waited for a busy server, on a clock that only those waits move."""
    waited = []
    monkeypatch.setattr(host, "time", SimpleNamespace(monotonic=lambda: sum(waited)))
    monkeypatch.setattr(host, "Event", lambda: SimpleNamespace(wait=waited.append, set=list))
    return waited


def test_a_busy_server_is_given_as_long_as_it_asks(server, waits, monkeypatch, capsys):
    monkeypatch.setattr(host, "BUSY_PAUSES", (5, 15, 60, 120, 300))
    date = formatdate(time.time() + 600, usegmt=True)
    server.faults[TRAIN] = iter([(429, "90"), (503, date), (429, None), (429, "soon"), (403, "7")])
    assert (prepared("goemotions", "train.tsv") / "train.tsv").read_bytes() == server.files[TRAIN]
    assert waits == pytest.approx([90, 600, 60, 120, 7], rel=0.1)
    assert "Waiting 90 s" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("wait", "said", "n_requests"), [("1", "429", 6), ("7200", "wait of 2.0 hours", 1)]
)
def test_a_server_that_stays_busy_is_left_alone(server, waits, wait, said, n_requests):
    server.faults[TRAIN] = repeat((429, wait))
    with pytest.raises(InputError, match=f"{said}.*Try again later"):
        prepared("goemotions", "train.tsv")
    assert (server.requests[TRAIN], len(waits)) == (n_requests, n_requests - 1)


def test_one_refusal_holds_every_connection_until_it_is_stopped(server, capsys):
    first, second = sources_of("goemotions")[:2]
    server.faults[first.path] = repeat((429, "3000"))
    with requests.Session() as session, ThreadPoolExecutor(2) as threads:
        shared = host.Host(session)
        asked = [threads.submit(shared.get, first.url)]
        while "Waiting" not in capsys.readouterr().err and not asked[0].done():
            time.sleep(0.01)
        asked.append(threads.submit(shared.get, second.url))
        shared.stop()
    assert all(isinstance(one.exception(), host.DownloadError) for one in asked)
    assert server.requests == {first.path: 1}


@pytest.fixture
def archived(server, monkeypatch):
    """Li et al.'s activations, one by one and in an archive beside files that are not wanted."""
    monkeypatch.delenv("AFFECTSCOPE_MIRROR")
    (recipe,) = (each for each in RECIPES["li2023"] if each.outputs == ("activations.npz",))
    sources = find_sources("li2023", *recipe.inputs)
    for number, source in enumerate(sources):
        server.offer_altered(source.path, f"0,1\n0.5,{number}\n".encode())
    lesion = find_sources("li2023", "*.json")[0].path
    server.offer_altered(lesion, b"{}")
    members = {source.path: server.files[source.path] for source in sources}
    members |= {lesion: b"{}", "rawdata.csv": b"worker ids", sources[0].path: b"0,1\n0.5,9\n"}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, data in members.items():
            member = tarfile.TarInfo(f"repository-commit/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    commit = sources[0].address.split("/")[2]
    server.files[commit] = packed.getvalue()
    return SimpleNamespace(commit=commit, altered=sources[0].path, lesion=lesion)


def test_many_files_come_in_one_archive_and_each_is_checked(server, archived, tmp_path):
    prepared("li2023", "activations.npz")
    assert server.requests == {archived.commit: 1, archived.altered: 1}
    assert files_in(tmp_path) == [f"downloads/li2023/{archived.lesion}", "li2023/activations.npz"]


@pytest.mark.parametrize("fault", ["cut off", "corrupt", "absent"])
def test_what_the_archive_fails_to_give_comes_file_by_file(server, archived, fault):
    server.faults[archived.commit] = repeat(fault)
    assert (prepared("li2023", "activations.npz") / "activations.npz").is_file()
    assert set(server.requests.values()) == {1} and len(server.requests) > 2


def test_a_file_with_ids_is_not_kept_when_its_partner_fails(server, tmp_path):
    server.offer_altered("data/enVent_gen_Data.csv", b"prolific_id\nsomeone\n")
    with pytest.raises(InputError, match="404"):
        prepared("envent")
    assert server.requests["data/enVent_gen_Data.csv"] == 1
    assert files_in(tmp_path) == []


def test_names_and_mail_addresses_in_tweets_are_masked(server):
    tweets = "hi @Some_1! ❤\rmail a.b+c@example.org.\n@user @ the park\n"
    server.offer_altered("datasets/emoji/val_text.txt", tweets.encode())
    masked = (prepared("emoji", "val_text.txt") / "val_text.txt").read_bytes().decode()
    assert masked == "hi @user! ❤\rmail @user.\n@user @ the park\n"


def test_a_pickle_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    with pytest.raises(pickle.UnpicklingError, match="open"):
        pickles.load(pickle.dumps(Trap(), protocol=2))
    assert not (tmp_path / "sprung").exists()


def test_wrong_names_are_met_with_the_closest(server):
    with pytest.raises(InputError, match="Did you mean 'goemotions'"):
        prepared("goemotion")
    with pytest.raises(InputError, match=r"Did you mean 'train\.tsv'"):
        prepared("goemotions", "train.csv")
    assert not server.requests


def test_an_unwritable_data_folder_is_explained(server, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AFFECTSCOPE_DATA", str(tmp_path / "file/data"))
    with pytest.raises(InputError, match="Cannot write"):
        prepared("goemotions")


def test_the_default_data_folder_is_the_users_cache(monkeypatch):
    monkeypatch.delenv("AFFECTSCOPE_DATA", raising=False)
    assert "affectscope" in data_folder().parts
    assert data_folder().is_absolute()
