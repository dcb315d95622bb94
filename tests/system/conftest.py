import pytest

from tests.lab.conftest import fair_share, lab, pytest_pyfunc_call  # noqa: F401


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    cluster = getattr(item, "funcargs", {}).get("cluster")
    # After the last teardown of a module, the lab and its journals are gone.
    if report.failed and report.when != "teardown" and cluster is not None:
        report.sections.append(("journals", cluster.story()))
    return report
