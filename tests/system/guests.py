"""Real libvirt guests on nspawn hosts: emulated, tiny, and with no disk."""

import uuid

DESTINATION_URI = "qemu+tcp://{{node}}/system"


def enable_libvirt(host):
    """Let libvirt run guests in a container, and take migrations from the lab's bridge."""
    confinement = 'security_driver = "none"\nnamespaces = []\ncgroup_controllers = []\nremember_owner = 0\n'
    host.write("/etc/libvirt/qemu.conf", confinement + 'user = "root"\ngroup = "root"\n')
    host.write("/etc/libvirt/libvirtd.conf", 'auth_tcp = "none"\nhost_uuid_source = "machine-id"\n')
    host.run("systemctl stop libvirtd.service; systemctl enable --now libvirtd-tcp.socket")


def domain_xml(name):
    return f"""<domain type="qemu">
      <name>{name}</name>
      <uuid>{uuid.uuid5(uuid.NAMESPACE_DNS, name)}</uuid>
      <memory unit="MiB">32</memory>
      <os><type machine="pc">hvm</type></os>
    </domain>"""


def define_guest(host, name):
    host.run(["virsh", "define", "/dev/stdin"], input=domain_xml(name))


def running_guests(host):
    return host.out(["virsh", "list", "--name"]).split()
