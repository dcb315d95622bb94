"""How long an agent waits for one call of a stand-in for Pacemaker's tools."""

import json
import sys

CALLS = {
    "write": "crm_master -v {number}",
    "read": "crm_master -G -q",
    "crm_mon": "crm_mon -1 --output-as=xml",
}
# It runs on the host, so that entering the host is not counted.
TIMER = """
import json, subprocess, sys, time
def once(number):
    time.sleep(0.02)
    began = time.monotonic()
    subprocess.run(sys.argv[1].format(number=number).split(), check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.monotonic() - began)
print(json.dumps([once(number) for number in range(21)]))
"""
CONFIG = '[resources.db]\ntype = "ocf"\nagent = "heartbeat:Dummy"\nreplicas = "all"\n'


def calls(lab):
    lab.start(CONFIG)
    host = lab.hosts[0]
    host.hactl("start", "db")
    agent = ["env", f"HA_RESOURCE=db@{host.name}", "OCF_RESOURCE_INSTANCE=db", sys.executable, "-c", TIMER]
    return {
        name: json.loads(host.run(*agent, f"/run/hacrm/tools/bin/{line}", check=True).stdout)
        for name, line in CALLS.items()
    }
