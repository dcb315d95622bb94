"""The first release is installed with pip as docs/install.md says, and upgraded as docs/upgrades.md says."""

import json
import re
import subprocess
import sys

from tests.lab.release import RELEASE, check_out
from tests.system.cluster import BEATING, DAEMONS, lab_cluster, main_pid
from tests.system.image import add_packages
from tests.system.nspawn import CHECKOUT

JOB = f'[resources.job]\ntype = "process"\ncommand = {json.dumps(BEATING)}\n'
WEB = '[resources.web]\ntype = "systemd"\nunit = "nginx.service"\n'


def commands_after(words, page):
    return re.search(rf"(?s){words}\n\n```sh\n(.*?)```", (CHECKOUT / page).read_text())[1]


def hand_out_sources(lab):
    """The hosts reach no index, so pip finds its libraries in a folder."""
    for name, commit in {"old": RELEASE, "new": "HEAD"}.items():
        check_out(commit, lab.shared / name)
        fetch = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", lab.shared / "wheels"]
        subprocess.run([*fetch, lab.shared / name, "hatchling"], check=True)
    for host in lab.hosts:
        host.write("/etc/pip.conf", "[global]\nno-index = true\nfind-links = /shared/wheels\n")


def test_an_upgrade_by_pip_restarts_no_resource():
    with lab_cluster(["node1", "node2", "node3"], checkout=False) as cluster:
        hosts = cluster.nodes
        hand_out_sources(cluster.lab)
        add_packages(hosts, "python3-venv")
        for host in hosts:
            host.run(f"cd /shared/old\n{commands_after('## With pip', 'docs/install.md')}")
        cluster.found(hosts)
        cluster.apply(JOB + WEB)
        worker, server = cluster.wait_started("job"), cluster.wait_started("web")
        job, nginx = worker.out("pgrep -of HA_RESOURCE[.]beats"), main_pid(server, "nginx")
        assert not hosts[0].ok("hactl restart --help")

        for host in hosts:
            before = {main_pid(host, unit) for unit in DAEMONS}
            host.run(f"cd /shared/new\n{commands_after('With pip:', 'docs/upgrades.md')}")
            cluster.wait_online()
            assert not before & {main_pid(host, unit) for unit in DAEMONS}
        assert (worker.out("pgrep -of HA_RESOURCE[.]beats"), main_pid(server, "nginx")) == (job, nginx)

        hosts[0].run("hactl restart web")
        worker.power_off()
        heir = cluster.wait_started("job", away_from=worker)
        cluster.wait_runs("job", [worker.name, heir.name])
        assert cluster.resets() == []
