"""The stand-ins for Pacemaker's tools on real hosts, under Debian's agents."""

import signal

from hacore.cluster.attributes import labels_of
from tests.lab.host import wait_until
from tests.lab.lab import DEFAULT

# Each of these agents sets the attribute that is named last.
AGENTS = {
    "cpu": ("pacemaker:HealthCPU", "", "#health-cpu"),
    "facts": ("pacemaker:SysInfo", 'delay = "0s"', "arch"),
    "older-facts": ("heartbeat:SysInfo", 'pidfile = "/run/older-facts"', "os"),
    "sizes": ("heartbeat:NodeUtilization", 'utilization_hv_memory = "false"', "utilization/cpu"),
    "flag": ("pacemaker:attribute", 'name = "flag"', "flag"),
}
DUMMY = '[resources.db]\ntype = "ocf"\nagent = "heartbeat:Dummy"\nreplicas = "all"\n'


def test_debians_agents_set_their_attributes_with_no_call_refused(lab):
    lab = lab(hosts=1, members=1, timings=DEFAULT)
    lab.start(
        "".join(
            f'[resources.{name}]\ntype = "ocf"\nagent = "{agent}"\nparams = {{ {params} }}\n'
            + ('replicas = "all"\n' if name != "flag" else "")
            for name, (agent, params, _) in AGENTS.items()
        )
    )
    wanted = {key for *_, key in AGENTS.values()}
    lab.until(lambda state: wanted <= labels_of(state, lab.hosts[0].name).keys(), f"the attributes {wanted}")
    assert "stand-in" not in lab.hosts[0].log()


def test_a_write_outlasts_an_outage_and_a_restart_and_needs_root(lab):
    lab = lab(hosts=2, members=1, timings=DEFAULT)
    lab.start(DUMMY)
    other, host = lab.hosts
    host.hactl("start", "db")

    def call(line, *before):
        agent = ["env", f"HA_RESOURCE=db@{host.name}", "OCF_RESOURCE_INSTANCE=db"]
        return host.run(*before, *agent, *f"/run/hacrm/tools/bin/{line}".split())

    other.hactl("node", "set", other.name, "rack=1")
    assert call("crm_master -v 1").returncode == 0
    refused = call("crm_master -v 9", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
    assert refused.returncode == 4 and "only root" in refused.stderr
    lab.until(lambda state: labels_of(state, host.name) == {"master-db": "1"}, "the first score")

    lab.isolate(host)
    assert call("crm_master -v 2").returncode == 0
    earlier = host.pid("halrm")
    host.signal("halrm", signal.SIGKILL)
    assert call("crm_master -G -q").stdout == "2\n"
    assert call(f"crm_attribute -N {other.name} -n rack -G -q").stdout == "1\n"
    wait_until(lambda: host.pid("halrm") != earlier, "the next halrm")
    lab.network.heal()
    lab.until(lambda state: labels_of(state, host.name) == {"master-db": "2"}, "the second score")
