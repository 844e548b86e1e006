import os
from pathlib import Path

import pytest
from hypothesis import settings

from affectscope.cli import main

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

# The test models are too small to gain from threads within a product.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# No test may start a real download of a public data set.
os.environ["AFFECTSCOPE_MIRROR"] = "http://127.0.0.1:0"
# huggingface_hub reads this at import, and an inherited value can overflow the socket timeout.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "600"

DATA = Path(os.environ.get("AFFECTSCOPE_DATA", Path(__file__).parents[2] / "shared/data")).resolve()


@pytest.fixture(scope="session")
def real_data():
    """The prepared public data sets, as the package's data folder."""
    if not (DATA / "li2023" / "expected.json").is_file():
        pytest.skip("needs the prepared public data sets")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AFFECTSCOPE_DATA", str(DATA))
        yield DATA


@pytest.fixture(scope="session")
def upstream():
    """Samples of the public data sets as their authors published them."""
    if not (DATA.parent / "upstream").is_dir():
        pytest.skip("needs the upstream samples")
    return DATA.parent / "upstream"


@pytest.fixture
def command(capsys):
    """Runs `affectscope ARGUMENTS`, checks its exit status, and returns what it printed."""

    def run(*arguments, status=0):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
            patch.setattr("sys.argv", ["affectscope", *map(str, arguments)])
            main()
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run
