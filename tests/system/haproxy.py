"""Debian's HAProxy on every nspawn host, with an address beside it."""

from tests.system.image import add_packages

VIP = "192.0.2.100"
# This is all that is added to Debian's haproxy.cfg. Each host answers with its own name.
FRONTEND = """
frontend site
    bind :80
    http-request return status 200 content-type text/plain lf-string %[hostname]
"""
CONFIG = f"""
[resources.proxy]
type = "systemd"
unit = "haproxy.service"
replicas = "all"
check = {{ http = "http://127.0.0.1/" }}

[resources.vip]
type = "ip"
address = "{VIP}/24"
beside = ["proxy"]
"""


def install(hosts):
    add_packages(hosts, "haproxy")
    for host in hosts:
        host.run("cat >> /etc/haproxy/haproxy.cfg; systemctl restart haproxy", input=FRONTEND)


def break_config(host):
    """The running HAProxy is not disturbed, but no start succeeds any more."""
    host.run("echo 'broken on purpose' >> /etc/haproxy/haproxy.cfg")


def mend_config(host):
    host.run("sed -i '/broken on purpose/d' /etc/haproxy/haproxy.cfg")
