from xml.etree import ElementTree

import pytest

from hacore.records.nodes import Use
from halrm.agents.vm.definition import size_of, with_token


@pytest.mark.parametrize(
    ("inside", "size"),
    [
        ("<memory>2048</memory>", Use(1, 2 << 20)),
        ('<memory unit="GiB">4</memory><vcpu>8</vcpu>', Use(8, 4 << 30)),
        ('<memory unit="G">4</memory><vcpu current="2">8</vcpu>', Use(2, 4 << 30)),
        ('<memory unit="MB">5</memory>', Use(1, 5_000_000)),
        ('<memory unit="bytes">512</memory>', Use(1, 512)),
        ("<vcpu>3</vcpu>", Use(3, 0)),
    ],
)
def test_a_definition_gives_its_size(inside, size):
    assert size_of(f"<domain><name>a</name>{inside}</domain>") == size


@pytest.mark.parametrize(
    ("kind", "arch", "entries"), [("kvm", "x86_64", ["x", "2"]), ("kvm", "s390x", ["x"]), ("xen", "x86_64", ["x"])]
)
def test_a_new_token_replaces_the_old_and_goes_to_fw_cfg_only_where_there_is_one(kind, arch, entries):
    own = '<sysinfo type="smbios"/><sysinfo type="fwcfg"><entry name="opt/mine">x</entry></sysinfo>'
    xml = f'<domain type="{kind}"><name>a</name><os><type arch="{arch}">hvm</type></os>{own}</domain>'
    root = ElementTree.fromstring(with_token(with_token(xml, 1, fw_cfg=True), 2, fw_cfg=True))
    assert [each.text for each in root.iterfind("metadata/{urn:hacrm:token:1}token")] == ["2"]
    assert [each.text for each in root.iterfind("sysinfo[@type='fwcfg']/entry")] == entries
