"""Finding a built-in data set's files on disk, or else downloading them. Only the checksum says what a file is."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from lipbnn.data.catalogue import BUILT_IN
from lipbnn.errors import LipbnnError

ROUNDS = 3
"""A download is given up after this many rounds over the mirrors that take it no further."""
SECONDS_BETWEEN_LINES = 10.0
PAUSE_SECONDS = 1.0
TIMEOUT_SECONDS = 20.0

Checksum = Callable[[Path], str | None]

log = logging.getLogger(__name__)


def search_folders(dataset: str, data_dir: Path | None, downloads: Path) -> list[Path]:
    """Where a data set's files may lie, in the order of search."""
    theirs = BUILT_IN[dataset].torchvision_name
    own = [data_dir / dataset, data_dir, data_dir / theirs / "raw", data_dir / theirs] if data_dir else []
    return [*own, downloads / dataset]


def fetch(
    dataset: str, name: str, checksum: Checksum, data_dir: Path | None, downloads: Path, mirrors: Sequence[str] = ()
) -> Path:
    """A copy of the data set's file `name` for which `checksum` gives the pinned value."""
    expected = BUILT_IN[dataset].checksums[name]
    faults = []
    for path in copies(name, search_folders(dataset, data_dir, downloads)):
        if checksum(path) == expected:
            return path
        faults.append(f"{path} has the wrong checksum: it is damaged, or belongs to another data set")
        log.warning("%s. It is not used.", faults[-1])
    target = downloads / dataset / _packed(name)
    mirrors = mirrors or os.environ.get("LIPBNN_MIRRORS", "").split() or BUILT_IN[dataset].mirrors
    urls = [f"{mirror.replace('{dataset}', dataset).rstrip('/')}/{target.name}" for mirror in mirrors]
    try:
        if not (failures := _download(urls, target, lambda path: checksum(path) == expected)):
            return target
    except OSError as error:
        raise LipbnnError(f"Cannot write {target}: {error.strerror or error}.") from error
    raise LipbnnError(
        f"Cannot find or download {name} of {dataset}:\n"
        + "".join(f"  {fault}\n" for fault in [*faults, *failures])
        + f"Put {', '.join(map(_packed, BUILT_IN[dataset].checksums))} in {(data_dir or downloads) / dataset}, "
        "or name a folder or a server that has the data: the config keys are `data_dir` and `mirrors`, "
        "and the environment variables LIPBNN_DATA and LIPBNN_MIRRORS."
    )


def _packed(name: str) -> str:
    return name.removesuffix(".gz") + ".gz"


def copies(name: str, folders: Iterable[Path]) -> list[Path]:
    spellings = [spelling for stem in (name, name.replace("-idx", ".idx")) for spelling in (stem, _packed(stem))]
    paths = dict.fromkeys(folder / spelling for folder in folders for spelling in spellings)
    return [path for path in paths if path.is_file()]


def _download(urls: list[str], target: Path, is_right: Callable[[Path], bool]) -> list[str]:
    """Try each in turn. The file appears once it is verified; failing that, a part is kept and the faults returned."""
    from requests import RequestException

    part = target.with_name(f"{target.name}.part")
    part.parent.mkdir(parents=True, exist_ok=True)
    faults: dict[str, str] = {}
    furthest, idle_rounds, spoilt = _size(part), 0, False
    while idle_rounds < ROUNDS:
        time.sleep(idle_rounds * PAUSE_SECONDS)
        idle_rounds += 1
        for url in urls:
            try:
                _transfer(url, part)
                if is_right(part):
                    part.replace(target)
                    return []
                part.unlink()
                # One bad part earns a fresh start. A mirror that always sends a wrong file must not go on for ever.
                furthest, spoilt = furthest if spoilt else 0, True
                fault = "sent a file with the wrong checksum"
            except RequestException as error:
                fault = _explain(error)
            faults[url] = f"{_without_password(url)} {fault}"
            log.warning("%s.", faults[url])
            if _size(part) > furthest:
                furthest, idle_rounds = _size(part), 0
    kept = [f"{_size(part) / 1e6:.1f} MB are kept, and the next try goes on from there"] if _size(part) else []
    return [*faults.values(), *kept]


def _transfer(url: str, part: Path) -> None:
    """Add the rest of the file to `part`, or start again if the server cannot send a range."""
    import requests
    from tqdm import tqdm

    have = _size(part)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if have and response.status_code == 416:  # Nothing is left. The checksum will tell whether that is so.
            return
        response.raise_for_status()
        start = have if response.status_code == 206 else 0
        length = response.headers.get("Content-Length", "")
        total = start + int(length) if length.isdecimal() else 0
        size = f" ({total / 1e6:.1f} MB)" if total else ""
        log.warning("%s %s%s.", "Resuming" if start else "Downloading", _without_password(url), size)
        began = shown = time.monotonic()
        with part.open("ab" if start else "wb") as file:
            for chunk in response.iter_content(2**16):
                file.write(chunk)
                if (now := time.monotonic()) - shown > SECONDS_BETWEEN_LINES:
                    shown = now
                    meter = tqdm.format_meter(
                        file.tell(), total, now - began, 0, unit="B", unit_scale=True, initial=start
                    )
                    log.warning("%s: %s", part.stem, meter)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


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
