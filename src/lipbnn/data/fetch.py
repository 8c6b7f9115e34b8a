"""Finding a built-in data set's files on disk, or else downloading them. Only the checksum says what a file is."""

import logging
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import urlsplit

from lipbnn.data.catalogue import BUILT_IN
from lipbnn.errors import LipbnnError
from lipbnn.files import atomic_path

ROUNDS = 3
PAUSE_SECONDS = 1.0
TIMEOUT_SECONDS = 20.0

Checksum = Callable[[Path], str | None]

log = logging.getLogger(__name__)


class _Unavailable(Exception):
    """No mirror had the file. Holds what went wrong with each."""


def search_folders(dataset: str, data_dir: Path | None, downloads: Path) -> list[Path]:
    """Where a data set's files may lie, in the order of search."""
    theirs = BUILT_IN[dataset].torchvision_name
    own = [data_dir / dataset, data_dir, data_dir / theirs / "raw", data_dir / theirs] if data_dir else []
    return [*own, downloads / dataset]


def fetch(dataset: str, name: str, checksum: Checksum, data_dir: Path | None, downloads: Path) -> Path:
    """A copy of the data set's file `name` for which `checksum` gives the pinned value."""
    expected = BUILT_IN[dataset].checksums[name]
    faults = []
    for path in copies(name, search_folders(dataset, data_dir, downloads)):
        if checksum(path) == expected:
            return path
        faults.append(f"{path} has the wrong checksum: it is damaged, or belongs to another data set")
        log.warning("%s. It is not used.", faults[-1])
    target = downloads / dataset / _packed(name)
    try:
        _download(mirrors(dataset), target, lambda path: checksum(path) == expected)
    except _Unavailable as error:
        raise _missing(dataset, name, [*faults, *error.args], data_dir, downloads) from None
    return target


def mirrors(dataset: str) -> list[str]:
    chosen = os.environ.get("LIPBNN_MIRRORS", "").split() or BUILT_IN[dataset].mirrors
    return [mirror.replace("{dataset}", dataset).rstrip("/") for mirror in chosen]


def _packed(name: str) -> str:
    return name.removesuffix(".gz") + ".gz"


def copies(name: str, folders: Iterable[Path]) -> list[Path]:
    spellings = [spelling for stem in (name, name.replace("-idx", ".idx")) for spelling in (stem, _packed(stem))]
    paths = dict.fromkeys(folder / spelling for folder in folders for spelling in spellings)
    return [path for path in paths if path.is_file()]


def _download(bases: list[str], target: Path, is_right: Callable[[Path], bool]) -> None:
    """Try every mirror in turn, for several rounds. The file appears only once it is verified."""
    from pooch import HTTPDownloader
    from requests import RequestException

    download = HTTPDownloader(timeout=TIMEOUT_SECONDS, chunk_size=2**16)
    faults = {}
    with atomic_path(target) as scratch:
        for attempt in range(ROUNDS):
            time.sleep(attempt * PAUSE_SECONDS)
            for base in bases:
                url = f"{base}/{target.name}"
                try:
                    download(url, scratch, None)
                    if is_right(scratch):
                        return
                    fault = "sent a file with the wrong checksum"
                except RequestException as error:
                    fault = _explain(error)
                faults[base] = f"{_without_password(url)} {fault}"
                log.warning("%s.", faults[base])
        raise _Unavailable(*faults.values())


def _explain(error: Exception) -> str:
    from requests import exceptions

    match error:
        case exceptions.HTTPError(response=response) if response is not None:
            return f"answered {response.status_code} {response.reason}"
        case exceptions.ChunkedEncodingError():
            return "cut the transfer short"
        case exceptions.Timeout():
            return f"did not answer within {TIMEOUT_SECONDS:g} s"
        case ValueError():
            return "is not an http:// or https:// address"
    return f"could not be reached ({type(error).__name__})"


def _without_password(url: str) -> str:
    login, at, _ = urlsplit(url).netloc.rpartition("@")
    return url.replace(login + at, "", 1)


def _missing(dataset: str, name: str, faults: list[str], data_dir: Path | None, downloads: Path) -> LipbnnError:
    files = ", ".join(map(_packed, BUILT_IN[dataset].checksums))
    return LipbnnError(
        f"Cannot find or download {name} of {dataset}:\n"
        + "".join(f"  {fault}\n" for fault in faults)
        + f"Put {files} in {(data_dir or downloads) / dataset}, "
        "or set LIPBNN_DATA to a folder, or LIPBNN_MIRRORS to a server, that has the data."
    )
