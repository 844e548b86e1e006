import pytest
from report_runs import AWKWARD, extras, publish, results

from affectscope import write_report


@pytest.fixture(scope="session")
def awkward_run(tmp_path_factory):
    """A run with every section and with awkward names, and its report."""
    tables, facts = results(
        concepts=AWKWARD, attributes=AWKWARD[:4], sizes=(10, 20), controls=19, replicates=True
    )
    folder = publish(
        tmp_path_factory.mktemp("report") / "run",
        tables | extras(tables),
        facts,
        title=AWKWARD[0],
        replicates="li2023",
        size="smoke",
        model_labelled=True,
        data={"texts": "public:goemotions", "ratings": "/home/someone/ratings.csv"},
    )
    write_report(folder)
    return folder
