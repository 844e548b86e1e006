"""Fetching sources into memory, so that files with participants' ids never touch the disk."""

import sys
import tarfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import requests
import urllib3

from affectscope.data.public.host import DownloadError, Host
from affectscope.data.public.sources import Source
from affectscope.data.writing import write_bytes
from affectscope.errors import InputError

CONNECTIONS = 8
PAUSES = (0, 1, 4)
"""Seconds before each attempt."""
FILES_PER_LINE = 50


def unpack_archive(url: str, sources: Sequence[Source], inbox: Path) -> None:
    """Saves those `sources` that the archive holds as published. Nothing else of it reaches the
    disk, and whatever it fails to give is left for `fetch`."""
    wanted = {source.path: source for source in sources}
    print(f"Fetching {len(wanted)} files in one archive", file=sys.stderr)
    try:
        with (
            requests.Session() as session,
            Host(session).get(url) as response,
            tarfile.open(fileobj=response.raw, mode="r|gz") as archive,
        ):
            for member in archive:
                source = wanted.get(member.name.partition("/")[2])
                if source and member.isfile() and member.size == source.size:
                    file = archive.extractfile(member)
                    if file and source.matches(data := file.read()):
                        write_bytes(inbox / source.path, data)
    except (
        DownloadError,
        requests.RequestException,
        urllib3.exceptions.HTTPError,
        tarfile.TarError,
    ):
        print("  The archive did not come whole, so the files come one by one.", file=sys.stderr)


def fetch(sources: Sequence[Source], inbox: Path, *, keep: bool) -> dict[PurePosixPath, bytes]:
    """Each source, checked: from `inbox` if it is there, or else downloaded."""
    files = {}
    with requests.Session() as session, ThreadPoolExecutor(CONNECTIONS) as threads:
        host = Host(session)
        arriving = threads.map(lambda source: _obtain(source, inbox, keep, host), sources)
        try:
            for n, (source, data) in enumerate(zip(sources, arriving, strict=True), 1):
                files[PurePosixPath(source.path)] = data
                if n % FILES_PER_LINE == 0:
                    print(f"  {n} of {len(sources)} files", file=sys.stderr)
        finally:
            host.stop()
            threads.shutdown(cancel_futures=True)
    return files


def _obtain(source: Source, inbox: Path, keep: bool, host: Host) -> bytes:
    local = inbox / source.path
    if local.is_file():
        if source.matches(data := local.read_bytes()):
            return data
        raise InputError(
            f"{local} is not the published file: its SHA-256 should be {source.sha256}. Delete it, "
            f"or replace it with {source.url}, saved as it comes (not through a spreadsheet)."
        )
    data = _download(source, host)
    if keep:
        write_bytes(local, data)
    return data


def _download(source: Source, host: Host) -> bytes:
    for pause in PAUSES:
        time.sleep(pause)
        try:
            data = _get(source, host)
        except requests.HTTPError as error:
            fault = f"the server answered {error}"
        except requests.exceptions.ChunkedEncodingError:
            fault = "the download was cut off"
        except requests.exceptions.SSLError:
            fault = "the server's certificate could not be checked"
        except requests.RequestException:
            fault = "there is no connection"
        else:
            if source.matches(data):
                return data
            fault = "what came is not the published file (its SHA-256 differs)"
    raise DownloadError(f"Could not download {source.url}: {fault}.")


def _get(source: Source, host: Host) -> bytes:
    data = bytearray()
    with host.get(source.url) as response:
        for chunk in response.iter_content(1 << 16):
            data += chunk
            if len(data) > source.size:
                break
    return bytes(data)
