"""The pinned jsPsych, from its npm package."""

import hashlib
import re
import shutil
import subprocess
import tarfile
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs

from affectscope.data.locate import locate
from affectscope.data.writing import write_bytes
from affectscope.errors import InputError

VERSION = "8.3.0"
SHA256 = "cf45b01d6e821e5ec12aac714dfda0f2db9d5a49517eb90bc556edf0ffab9cd5"
PACKAGE = f"jspsych@{VERSION}"
TARBALL = f"jspsych-{VERSION}.tgz"
# The unminified build, because it keeps the licences of the code that it bundles.
SCRIPT = "package/dist/index.browser.js"
NPM_SECONDS = 120
REMEDY = (
    f"Run `npm pack {PACKAGE}` on any computer with Node.js and a network, and give the file that "
    f"it makes with --set survey.jspsych=PATH/{TARBALL}"
)


def jspsych_script(tarball: str | Path | None) -> bytes:
    """jsPsych for the browser, from the given package file, the cache or npm."""
    package = _verified(locate(tarball), str(tarball)) if tarball else _cached_package()
    with tarfile.open(fileobj=BytesIO(package)) as archive:
        member = archive.extractfile(SCRIPT)
        assert member is not None
        script = member.read()
    # Developer tools would fetch this source map from another site.
    return re.sub(rb"//# sourceMappingURL=.*", b"", script)


def _cached_package() -> bytes:
    cached = platformdirs.user_cache_path("affectscope") / TARBALL
    if _is_pinned(cached):
        return cached.read_bytes()
    package = _fetch()
    write_bytes(cached, package)
    return package


def _fetch() -> bytes:
    npm = shutil.which("npm")
    if npm is None:
        raise InputError(
            f"The survey is built on jsPsych {VERSION}, which is fetched once with npm, and npm "
            f"is not installed. Install Node.js, which includes it. Or: {REMEDY}"
        )
    command = [npm, "pack", PACKAGE, "--ignore-scripts", "--fetch-retries=0", "--loglevel=error"]
    with TemporaryDirectory() as folder:
        try:
            subprocess.run(
                command, cwd=folder, capture_output=True, check=True, timeout=NPM_SECONDS
            )
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            said = (error.stderr or b"").decode(errors="replace").strip().partition("\n")[0]
            raise InputError(
                f"npm could not fetch {PACKAGE} ({said or 'no answer'}). Check your network and "
                f"try again. Or: {REMEDY}"
            ) from None
        return _verified(Path(folder) / TARBALL, "The file that npm fetched")


def _verified(path: Path, described: str) -> bytes:
    if not _is_pinned(path):
        raise InputError(f"{described} does not have the checksum of {PACKAGE}. {REMEDY}")
    return path.read_bytes()


def _is_pinned(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == SHA256
