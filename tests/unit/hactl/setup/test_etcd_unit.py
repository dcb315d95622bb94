"""hacrm-etcd.service's command, before a program that only tells its version and its settings."""

import re
import subprocess

import pytest

from hactl.setup import units

OLD = "ETCD_EXPERIMENTAL_PEER_SKIP_CLIENT_SAN_VERIFICATION"
NEW = "ETCD_PEER_SKIP_CLIENT_SAN_VERIFICATION"


@pytest.mark.parametrize(
    ("version", "written", "given"),
    [
        ("3.4.23", OLD, OLD),
        ("3.5.16", OLD, OLD),
        ("3.6.4", OLD, NEW),
        ("3.7.0", OLD, NEW),
        ("3.40.0", OLD, NEW),
        ("3.7.0", NEW, NEW),
    ],
)
@pytest.mark.parametrize("warning", ["", "running etcd on unsupported architecture\n"])
def test_etcd_gets_the_setting_by_the_one_name_that_it_knows(tmp_path, version, written, given, warning):
    unit = (units.SOURCE / units.ETCD).read_text().replace("\\\n", " ")
    script = re.search(r"(?m)^ExecStart=/bin/sh -c '(.*)'$", unit)[1].replace("$$", "$")
    etcd = tmp_path / "etcd"
    etcd.write_text(
        f'#!/bin/sh\n[ "$1" ] && echo "{warning}etcd Version: {version}\nGo Version: go1.3.5.1" || env | grep ^ETCD\n'
    )
    etcd.chmod(0o755)
    environment = {"PATH": f"{tmp_path}:/usr/bin:/bin", written: "true"}
    assert subprocess.check_output(["/bin/sh", "-c", script], env=environment, text=True) == f"{given}=true\n"
