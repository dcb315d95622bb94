"""The holds and scopes that halrm asks systemd for must fill no journal with complaints."""

from fnmatch import fnmatch

import pytest

from halrm.agents.context import AgentContext
from halrm.agents.linux.bus import Systemd, SystemdRefused
from halrm.agents.systemd.holds import Holds, helper_name


class Transients(Systemd):
    def __init__(self, *active):
        super().__init__()
        self.active, self.started = set(active), []

    async def call(self, member, _="", *body):
        if member == "StartTransientUnit":
            self.active.add(body[0])
            self.started.append(body[0])
            return None
        if member in ("RefUnit", "UnrefUnit"):
            return None
        assert member == "ListUnitsByPatterns"
        names = [name for name in self.active if fnmatch(name, body[1][0])]
        return [[name, "", "loaded", "active", "exited", "", "/", 0, "", "/"] for name in names]

    async def units(self, names):
        return [None] * len(names)  # Nothing is ordered after the daemon.

    async def run_job(self, member, _, name, *__):
        assert member == "StopUnit"
        self.active.discard(name)


async def test_no_name_of_a_hold_is_used_twice():
    systemd, holds = Transients(), Holds("halrm.service")
    for _ in range(2):
        await holds.take(systemd, ["web.service"])
        await holds.release(systemd, ["web.service"])
    assert (len(set(systemd.started)), systemd.active) == (2, set())


async def test_the_next_daemon_keeps_and_releases_a_hold_and_also_one_from_the_first_release():
    systemd, units = Transients(helper_name("hold", "old.service")), ["old.service", "web.service"]
    await Holds("halrm.service").take(systemd, ["web.service", "other.service"])
    holds = Holds("halrm.service")
    await holds.take(systemd, units)
    assert len(systemd.started) == 2
    await holds.release(systemd, units)
    assert [await holds.has(systemd, name) for name in (*units, "other.service")] == [False, False, True]


@pytest.mark.parametrize(("refusal", "warnings"), [("TransactionIsDestructive", 0), ("AccessDenied", 1)])
async def test_a_scope_that_is_refused_for_a_shutdown_is_no_cause_for_a_warning(refusal, warnings):
    logged = []

    class Context(Systemd):
        unit = "halrm.service"

        async def systemd(self):
            return self

        async def run_job(self, *_):
            raise SystemdRefused(f"org.freedesktop.systemd1.{refusal}", "no")

        def log(self, *words):
            logged.append(words)

    assert await AgentContext.enclose(Context(), "guest", 7) is None
    assert len(logged) == warnings
