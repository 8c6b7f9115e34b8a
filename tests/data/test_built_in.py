"""Made-up files stand in for the real ones, with their checksums pinned in place of the real ones'."""

import gzip
import hashlib
import io
import math
import os
import pickle
import socket
import struct
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from lipbnn.data import fetch
from lipbnn.data.built_in import load_built_in
from lipbnn.data.catalogue import BUILT_IN
from lipbnn.data.prepare import prepare
from lipbnn.data.prepared import read_dataset
from lipbnn.data.sources import identify
from lipbnn.errors import LipbnnError
from lipbnn.settings.data import Reading

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 28, 28), np.uint8)
FILES = {
    "train-images-idx3-ubyte": struct.pack(">4I", 0x803, 3, 28, 28) + IMAGES[:3].tobytes(),
    "train-labels-idx1-ubyte": struct.pack(">2I", 0x801, 3) + bytes([4, 1, 9]),
    "t10k-images-idx3-ubyte": struct.pack(">4I", 0x803, 2, 28, 28) + IMAGES[3:].tobytes(),
    "t10k-labels-idx1-ubyte": struct.pack(">2I", 0x801, 2) + bytes([7, 2]),
}


class Mirror(BaseHTTPRequestHandler):
    """The first part of the path says how it behaves."""

    def do_GET(self):
        _, kind, name = self.path.split("/")
        first_try = self.path not in self.server.asked
        self.server.asked.append(self.path)
        if kind == "forbidden" or (kind == "flaky" and first_try):
            self.send_error(403 if kind == "forbidden" else 503)
            return
        body = self.server.files.get(name) or gzip.compress(FILES[name.removesuffix(".gz")], mtime=0)
        body = gzip.compress(b"other") if kind == "wrong" else body
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if kind == "shaky" else 0
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        end = {"cut": len(body) // 2, "shaky": start + 2**16}.get(kind)
        self.wfile.write(body[start:end])

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def mirrors(monkeypatch):
    """Points every download at a server on loopback. Call it to choose the mirrors; it returns the paths asked for."""
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    monkeypatch.setitem(BUILT_IN, "mnist", replace(BUILT_IN["mnist"], checksums=checksums))
    monkeypatch.setattr(fetch, "PAUSE_SECONDS", 0)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked, server.files = [], {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def choose(*kinds, login=""):
            addresses = [f"http://{login}127.0.0.1:{server.server_port}/{kind}/" for kind in kinds]
            monkeypatch.setenv("LIPBNN_MIRRORS", " ".join(addresses))
            return server.asked

        choose("forbidden")
        choose.files = server.files
        yield choose
        server.shutdown()


def put(folder, suffix="", pack=bytes, files=FILES):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}{suffix}").write_bytes(pack(content))


def assert_loads(tmp_path):
    dataset = load_built_in("mnist", tmp_path / "data", tmp_path / "downloads")
    assert np.array_equal(np.concatenate([dataset.x_train, dataset.x_test])[:, 0], IMAGES)
    assert (dataset.y_train.tolist(), dataset.y_test.tolist()) == ([4, 1, 9], [7, 2])


@pytest.mark.parametrize("place", ["mnist", ".", "MNIST/raw"])
@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".gz", bytes)])
def test_the_users_folder_comes_before_any_download(tmp_path, mirrors, place, suffix, pack):
    asked = mirrors("good")
    put(tmp_path / "data" / place, suffix, pack)
    assert_loads(tmp_path)
    assert not asked


@pytest.mark.parametrize("bad", ["forbidden", "cut", "wrong"])
def test_the_next_mirror_is_tried_and_the_download_is_kept(tmp_path, mirrors, bad):
    asked = mirrors(bad, "good")
    assert_loads(tmp_path)
    assert_loads(tmp_path)
    assert [path.split("/")[1] for path in asked] == [bad, "good"] * 4


def test_a_passing_fault_is_retried(tmp_path, mirrors):
    mirrors("flaky")
    assert_loads(tmp_path)


def test_each_mirrors_fault_is_named_and_no_file_is_left(tmp_path, mirrors):
    mirrors("forbidden", "cut", "wrong", login="me:secret@")
    with pytest.raises(LipbnnError, match=r"(?s)answered 403.*cut the transfer short.*wrong checksum") as caught:
        assert_loads(tmp_path)
    assert "secret" not in str(caught.value)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_other_data_under_the_same_names_is_never_used(tmp_path, mirrors, caplog):
    put(tmp_path / "data", pack=lambda content: content[:-1] + b"\0")
    with pytest.raises(LipbnnError, match="train-images-idx3-ubyte has the wrong checksum"):
        assert_loads(tmp_path)
    caplog.clear()
    mirrors("good")
    assert_loads(tmp_path)
    assert "It is not used" in caplog.text


@pytest.mark.parametrize("dataset", ["mnist", "fashion-mnist"])
def test_without_a_network_the_message_says_which_files_to_put_where(tmp_path, monkeypatch, dataset):
    def no_network(*arguments, **keywords):
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    monkeypatch.setattr(socket, "getaddrinfo", no_network)
    with pytest.raises(LipbnnError, match="could not be reached") as caught:
        load_built_in(dataset, tmp_path / "data", tmp_path / "downloads")
    assert f"Put {', '.join(f'{name}.gz' for name in FILES)} in {tmp_path / 'data' / dataset}" in str(caught.value)


def test_the_embedded_digits_are_split_evenly_and_need_no_download(tmp_path, mirrors):
    asked = mirrors("good")
    dataset = load_built_in("mnist-5k", None, tmp_path)
    assert (np.bincount(dataset.y_train).tolist(), np.bincount(dataset.y_test).tolist()) == ([400] * 10, [100] * 10)
    assert not {image.tobytes() for image in dataset.x_train} & {image.tobytes() for image in dataset.x_test}
    ink = [dataset.x_test[dataset.y_test == digit].mean() for digit in range(10)]
    assert (np.argmin(ink), np.argmax(ink)) == (1, 0)
    assert not asked


class TestCifar:
    """In CIFAR's files, a row holds an image's red plane, then its green one, then its blue one."""

    rows = np.random.default_rng(1).integers(0, 256, (120, 3072), np.uint8)
    labels = (np.arange(120) % 2).tolist()

    @pytest.fixture(params=["cifar10", "cifar100"])
    def copy(self, request, monkeypatch):
        """The data set's name, its folder's name and its files, as their author describes them."""
        from torchvision import datasets

        def batch(rows, **more):
            key = "fine_labels" if more else "labels"
            return {"batch_label": "made up", "data": self.rows[rows], key: self.labels[rows], **more}

        if request.param == "cifar10":
            folder = "cifar-10-batches-py"
            contents = {f"data_batch_{n + 1}": batch(slice(20 * n, 20 * n + 20)) for n in range(5)}
            contents |= {"test_batch": batch(slice(100, 120)), "batches.meta": {"label_names": ["apple", "bee"]}}
        else:
            folder = "cifar-100-python"
            contents = {
                "train": batch(slice(100), coarse_labels=[0] * 100),
                "test": batch(slice(100, 120), coarse_labels=[0] * 20),
                "meta": {"fine_label_names": ["apple", "bee"], "coarse_label_names": ["things"]},
            }
        files = {name: pickle.dumps(content, protocol=2) for name, content in contents.items()}
        md5 = {name: hashlib.md5(content).hexdigest() for name, content in files.items()}
        reader = getattr(datasets, BUILT_IN[request.param].torchvision_name)
        for part in ("train_list", "test_list"):
            monkeypatch.setattr(reader, part, [[name, md5[name]] for name, _ in getattr(reader, part)])
        monkeypatch.setattr(reader, "meta", reader.meta | {"md5": md5[reader.meta["filename"]]})
        return request.param, folder, files

    @pytest.fixture
    def archive(self, tmp_path, copy, monkeypatch):
        """Its name and its bytes."""
        name, folder, files = copy
        put(tmp_path / "unpacked", files=files)
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            archive.add(tmp_path / "unpacked", folder)
        (file,) = BUILT_IN[name].checksums
        checksums = {file: hashlib.md5(packed.getvalue()).hexdigest()}
        monkeypatch.setitem(BUILT_IN, name, replace(BUILT_IN[name], checksums=checksums))
        return {file: packed.getvalue()}

    def assert_loads(self, name, tmp_path, mirrors=()):
        source = identify(name, tmp_path, Reading())
        prepare(source, tmp_path / "prepared", tmp_path / "data", tmp_path / "downloads", mirrors)
        dataset = read_dataset(tmp_path / "prepared")
        assert np.array_equal(np.concatenate([dataset.x_train, dataset.x_test]), self.rows.reshape(-1, 3, 32, 32))
        assert (dataset.y_train.tolist(), dataset.y_test.tolist()) == (self.labels[:100], self.labels[100:])
        assert dataset.classes == ("apple", "bee")

    def test_a_download_that_is_cut_again_and_again_goes_on(
        self, tmp_path, copy, archive, mirrors, monkeypatch, caplog
    ):
        """The named mirror comes in place of the environment's, and never sends more than a piece."""
        monkeypatch.setattr(fetch, "SECONDS_BETWEEN_LINES", -1)
        mirrors.files.update(archive)
        self.assert_loads(copy[0], tmp_path, [os.environ["LIPBNN_MIRRORS"].replace("forbidden", "shaky")])
        ((file, content),) = archive.items()
        assert len(mirrors()) == math.ceil(len(content) / 2**16) > fetch.ROUNDS
        assert f"{file}: 100%" in caplog.text

    @pytest.mark.parametrize("is_spoilt", [False, True])
    def test_the_next_try_goes_on_from_the_part_that_came(self, tmp_path, copy, archive, mirrors, caplog, is_spoilt):
        mirrors.files.update(archive)
        mirrors("cut")
        with pytest.raises(LipbnnError, match="MB are kept"):
            self.assert_loads(copy[0], tmp_path)
        (part,) = (tmp_path / "downloads" / copy[0]).iterdir()
        part.write_bytes(part.read_bytes()[:: -1 if is_spoilt else 1])
        mirrors("shaky")
        self.assert_loads(copy[0], tmp_path)
        assert "Resuming" in caplog.text
        assert ("wrong checksum" in caplog.text) == is_spoilt

    def test_torchvisions_folder(self, tmp_path, copy):
        name, folder, files = copy
        put(tmp_path / "data" / folder, files=files)
        self.assert_loads(name, tmp_path)

    def test_the_archive_is_unpacked_outside_the_users_folder(self, tmp_path, copy, archive):
        put(tmp_path / "data", files=archive)
        self.assert_loads(copy[0], tmp_path)
        assert [path.name for path in (tmp_path / "data").iterdir()] == [*archive]

    @pytest.mark.parametrize("changed", [0, -1])
    def test_a_changed_pickle_is_not_opened(self, tmp_path, copy, changed):
        name, folder, files = copy
        put(tmp_path / "data" / folder, files=files | {[*files][changed]: b"not a pickle"})
        with pytest.raises(LipbnnError, match=rf"(?s){folder} is incomplete.*Put cifar-10+-python.tar.gz in"):
            self.assert_loads(name, tmp_path)
