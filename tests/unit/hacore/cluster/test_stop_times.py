import pytest

from hacore.cluster.stop_times import BETWEEN_STOPS, LEAST_DRAIN, SHUTDOWN_LIMIT, Chains
from hacore.config.model import Ip, Process, Resource


def service(name, *after, stop_timeout=60.0):
    return Resource(name, Process(("serve",)), after=after, stop_timeout=stop_timeout)


def chain(*timeouts):
    """r0 stops first."""
    return Chains(service(f"r{n}", f"r{n + 1}", stop_timeout=timeout) for n, timeout in enumerate(timeouts))


@pytest.mark.parametrize(
    ("timeouts", "time", "shares"),
    [
        ((60,), 2, [2]),
        ((60, 60, 60), 6, [2, 2, 2]),
        ((60, 60), 500, [60, 60]),
        ((60, 1), 10, [9, 1]),
        ((1, 60), 10, [1, 9]),
        ((60, 60), -1, [0, 0]),
    ],
)
def test_a_chain_shares_the_time(timeouts, time, shares):
    assert list(chain(*timeouts).least_shares(time).values()) == pytest.approx(shares)


def test_what_one_leaves_unused_goes_to_the_next():
    assert chain(60, 60, 60).share("r1", 5.8) == pytest.approx(2.9)


def test_chains_side_by_side_do_not_share_and_the_longest_branch_counts():
    chains = Chains(
        [service("app", "db", "log"), service("db", "disk"), service("disk"), service("log"), service("lone")]
    )
    assert chains.least_shares(6) == pytest.approx({"app": 2, "db": 2, "disk": 2, "log": 4, "lone": 6})


def test_an_address_takes_next_to_nothing_from_what_requires_it():
    chains = Chains([Resource("db", Process(("serve",)), requires=("vip",)), Resource("vip", Ip("192.0.2.1/24"))])
    assert chains.share("db", 2) > 1.9


def test_orders_that_wait_for_each_other_do_not_wait_for_ever():
    chains = Chains([service("a", "b"), service("b", "c"), service("c", "a"), service("d", "d")])
    assert sum(map(len, chains.followers.values())) == 2
    assert sorted(chains.order) == ["a", "b", "c", "d"]


def test_a_long_chain_needs_no_recursion():
    assert sum(chain(*[60] * 5000).least_shares(10).values()) == pytest.approx(10)


def test_a_drain_leaves_every_stop_its_time():
    assert chain().drain_time(600) == chain(300, 300).drain_time(600) == 600
    assert chain(300, 300).drain_time(3600) == SHUTDOWN_LIMIT - 600 - 2 * BETWEEN_STOPS
    assert chain(3600).drain_time(600) == LEAST_DRAIN
    assert chain(3600).drain_time(5) == 5
