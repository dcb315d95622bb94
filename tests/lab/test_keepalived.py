"""The recipe in docs/from-keepalived.md, as it is written there, with the real HAProxy."""

import re
import signal
import time
from pathlib import Path

from hacore.config.reader import parse
from tests.lab.client import fetch
from tests.lab.host import wait_until

PAGE = (Path(__file__).parents[2] / "docs/from-keepalived.md").read_text()
DEFAULTS = "defaults\n mode http\n timeout connect 5s\n timeout client 5s\n timeout server 5s\n"
BACKEND = "backend app\n http-request return status 200 content-type text/plain string {name}\n"


def block(language):
    (text,) = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return text


def test_both_addresses_follow_haproxy_and_wait_before_they_return(lab):
    lab = lab()
    recipe = parse({"cluster.toml": block("toml")})
    assert recipe.warnings == ()
    resources = recipe.config.resources.values()
    addresses = [each.run.address.partition("/")[0] for each in resources]
    (delay,) = {each.failback_delay for each in resources}
    assert len(addresses) == 2
    for host in lab.hosts:
        (host.etc / "haproxy.cfg").write_text(DEFAULTS + block("haproxy") + BACKEND.format(name=host.name))
        host.services["haproxy"] = ["haproxy", "-db", "-f", str(host.etc / "haproxy.cfg")]

    def served_by(host):
        return all(fetch(address) == host.name for address in addresses)

    def holders():
        return [host for host in lab.hosts if any(f" {each}/" in host.run("ip", "a").stdout for each in addresses)]

    lab.start(block("toml"))
    preferred, sick, healthy = lab.hosts
    wait_until(lambda: served_by(preferred), "the preferred host to serve")

    earlier = sick.log()
    sick.stop("haproxy", signal.SIGKILL)
    lab.until(lambda state: state.probe_rounds[sick.name].unfit, "a standby to be unfit")
    began = time.monotonic()
    preferred.stop("haproxy", signal.SIGKILL)
    wait_until(lambda: served_by(healthy), "the healthy host to serve")
    print(f"served again {time.monotonic() - began:.1f} s after HAProxy died")
    assert holders() == [healthy]
    assert "has started on this node" not in sick.log().removeprefix(earlier)

    began = time.monotonic()
    preferred.start("haproxy")
    wait_until(lambda: any(fetch(address) == preferred.name for address in addresses), "failback", every=0.2)
    waited = time.monotonic() - began
    print(f"failback {waited:.1f} s after HAProxy was back")
    assert waited >= delay
    wait_until(lambda: served_by(preferred), "both addresses to be back")
    assert holders() == [preferred]
    assert not any("failed on" in host.log() for host in lab.hosts)
