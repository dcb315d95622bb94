import math

import pytest

from hacore.config.quantities import format_duration, format_size, parse_duration, parse_size
from hacore.config.selectors import matches, parse_selector


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("500ms", 0.5),
        ("3650ms", 3.65),
        ("5s", 5),
        ("10m", 600),
        ("1h", 3600),
        ("1h 30min", 5400),
        ("2", 2),
        (0.25, 0.25),
    ],
)
def test_durations(value, seconds):
    assert parse_duration(value) == seconds


@pytest.mark.parametrize(
    ("value", "size"),
    [("512MiB", 2**29), ("4G", 2**32), ("4GiB", 2**32), ("4GB", 4 * 10**9), ("1.5 KiB", 1536), ("7", 7), (1e9, 10**9)],
)
def test_sizes(value, size):
    assert parse_size(value) == size


@pytest.mark.parametrize("parse", [parse_duration, parse_size])
@pytest.mark.parametrize(
    "value", [True, -1, math.nan, math.inf, 10**400, "", "-5s", "1,5s", "5 parsecs", "4Gb", [], "٣"]
)
def test_what_is_no_quantity(parse, value):
    with pytest.raises(ValueError, match=r"write it like|at most"):
        parse(value)


def test_a_size_in_months_or_a_duration_in_megabytes_is_not_guessed_at():
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration("5M")
    with pytest.raises(ValueError, match="not a size"):
        parse_size("5m")


def test_formats():
    assert list(map(format_duration, (0, 0.5, 16.41, 90, 600, 7200))) == ["0s", "500ms", "16.41s", "90s", "10m", "2h"]
    assert list(map(format_size, (0, 1023, 1536, 2**32, 100 * 2**20))) == ["0B", "1023B", "1.5KiB", "4GiB", "100MiB"]


LABELS = {"zone": "a", "cores": "8", "example.org/role": ""}


@pytest.mark.parametrize(
    "selector",
    [
        *("zone", "!gpu", "zone=a", "zone == a", "zone!=b", "gpu!=x", "zone in (a, b)", "zone notin (b)"),
        *("gpu notin (x)", "cores>3", "cores < 9", "example.org/role=", "zone in (a,b), !draining,cores>-1"),
    ],
)
def test_selectors_that_match(selector):
    assert matches([selector], LABELS)


@pytest.mark.parametrize("selector", ["gpu", "!zone", "zone=", "cores>8", "zone>1", "zone<1", "gpu<1", "zone=a,gpu"])
def test_selectors_that_do_not(selector):
    assert not matches([selector], LABELS)
    assert matches([selector, "zone"], LABELS)


@pytest.mark.parametrize(
    "selector", ["", "a,", "a b", "a in ()", "a in (b", "a in b", "a>x", "!a=b", "a=b=c", "a in (b c)"]
)
def test_malformed_selectors(selector):
    with pytest.raises(ValueError, match="write"):
        parse_selector(selector)
