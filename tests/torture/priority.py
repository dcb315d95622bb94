"""The CPU weights that the systemd units give. They need root, and a kernel that shares the CPU out by session."""

NICE = ["sh", "-c", 'echo "$0" 2>/dev/null > /proc/self/autogroup; exec "$@"']


def favour_daemons(lab):
    for host in lab.hosts:
        for name, command in host.services.items():
            host.services[name] = [*NICE, "-20" if name == "halrm-watchdog" else "-10", *command]
