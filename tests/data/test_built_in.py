"""Made-up files stand in for the real ones, with their checksums pinned in place of the real ones'."""

import gzip
import hashlib
import io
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
from lipbnn.errors import LipbnnError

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
        body = gzip.compress(b"other" if kind == "wrong" else FILES[name.removesuffix(".gz")])
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if kind == "cut" else body)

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
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def choose(*kinds, login=""):
            addresses = [f"http://{login}127.0.0.1:{server.server_port}/{kind}/" for kind in kinds]
            monkeypatch.setenv("LIPBNN_MIRRORS", " ".join(addresses))
            return server.asked

        choose("forbidden")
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

    rows = np.random.default_rng(1).integers(0, 256, (4, 3072), np.uint8)

    @pytest.fixture(params=["cifar10", "cifar100"])
    def copy(self, request, monkeypatch):
        """The data set's name, its folder's name and its files."""
        from torchvision import datasets

        reader = getattr(datasets, BUILT_IN[request.param].torchvision_name)
        key = "labels" if request.param == "cifar10" else "fine_labels"
        contents = {
            "train": {"data": self.rows[:3], key: [0, 1, 1]},
            "test": {"data": self.rows[3:], key: [1]},
            "meta": {reader.meta["key"]: ["apple", "bee"]},
        }
        files = {name: pickle.dumps(content) for name, content in contents.items()}
        md5 = {name: hashlib.md5(content).hexdigest() for name, content in files.items()}
        monkeypatch.setattr(reader, "train_list", [["train", md5["train"]]])
        monkeypatch.setattr(reader, "test_list", [["test", md5["test"]]])
        monkeypatch.setattr(reader, "meta", reader.meta | {"filename": "meta", "md5": md5["meta"]})
        return request.param, reader.base_folder, files

    def assert_loads(self, name, tmp_path):
        dataset = load_built_in(name, tmp_path / "data", tmp_path / "downloads")
        assert np.array_equal(np.concatenate([dataset.x_train, dataset.x_test]), self.rows.reshape(4, 3, 32, 32))
        assert (dataset.y_train.tolist(), dataset.y_test.tolist(), dataset.classes) == (
            [0, 1, 1],
            [1],
            ("apple", "bee"),
        )

    def test_torchvisions_folder(self, tmp_path, copy):
        name, folder, files = copy
        put(tmp_path / "data" / folder, files=files)
        self.assert_loads(name, tmp_path)

    def test_the_archive_is_unpacked_outside_the_users_folder(self, tmp_path, copy, monkeypatch):
        name, folder, files = copy
        put(tmp_path / "unpacked", files=files)
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            archive.add(tmp_path / "unpacked", folder)
        (file,) = BUILT_IN[name].checksums
        put(tmp_path / "data", files={file: packed.getvalue()})
        checksums = {file: hashlib.md5(packed.getvalue()).hexdigest()}
        monkeypatch.setitem(BUILT_IN, name, replace(BUILT_IN[name], checksums=checksums))
        self.assert_loads(name, tmp_path)
        assert [path.name for path in (tmp_path / "data").iterdir()] == [file]

    @pytest.mark.parametrize("changed", ["train", "meta"])
    def test_a_changed_pickle_is_not_opened(self, tmp_path, copy, changed):
        name, folder, files = copy
        put(tmp_path / "data" / folder, files=files | {changed: b"not a pickle"})
        with pytest.raises(LipbnnError, match=rf"(?s){folder} is incomplete.*Put cifar-10+-python.tar.gz in"):
            self.assert_loads(name, tmp_path)
