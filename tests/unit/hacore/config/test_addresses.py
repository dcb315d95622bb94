import pytest

from hacore.config.reader import parse
from tests.unit.hacore.config.configs import only_mistake, warnings_of


def ip(name, address, link="", more=""):
    interface = f'interface = "{link}"' if link else ""
    return f'[resources.{name}]\ntype = "ip"\naddress = "{address}"\n{interface}\n{more}\n'


def group(keys):
    return f'[groups.gw]\nmin = 1\nmax = 3\n[groups.gw.members.ip]\ntype = "ip"\n{keys}\n'


@pytest.mark.parametrize("address", ["fe80::1/64", "FEBF::1/64", "169.254.0.1/16"])
def test_a_link_local_address_may_be_on_several_links_once_all_nodes_know_that(address):
    assert 3 not in parse({"cluster.toml": ip("a", address, "lan")}).needs
    checked = parse({"cluster.toml": ip("a", address, "lan") + ip("b", address, "guest")})
    assert (checked.warnings, checked.needs[3]) == ((), "resources.b.interface")


@pytest.mark.parametrize(
    "text",
    [
        ip("a", "fe80::1/64", "lan") + ip("b", "FE80:0::1/10", "lan"),
        ip("a", "fe80::1/64", "lan") + ip("b", "fe80::1/64"),
        ip("b", "fe80::1/64") + ip("a", "fe80::1/64", "lan"),
        ip("a", "fe8::1/64", "lan") + ip("b", "fe8::1/64", "guest"),
        ip("a", "192.0.2.1/24", "lan") + ip("b", "192.0.2.1/24", "guest"),
        ip("a", "fe80::1/64", "lan")
        + '[resources.b]\ntype = "ocf"\nagent = "heartbeat:IPaddr2"\nparams.ip = "fe80::1"',
    ],
)
def test_what_may_be_one_address_has_one_owner(text):
    assert "also belongs to a" in only_mistake(text).message


def test_instances_need_a_link_each():
    assert parse({"cluster.toml": group('address = "fe80::1/64"\ninterface = "vlan{{index}}"')}).needs[3]
    assert "two instances would share" in only_mistake(group('address = "fe80::1/64"\ninterface = "lan"')).message


def test_a_link_local_address_without_a_link_is_only_warned_of():
    (warning,) = warnings_of(ip("a", "fe80::1/64"))
    assert "resources.a.address" in warning
    assert warning.endswith("set interface")


@pytest.mark.parametrize(
    ("address", "test"),
    [("192.0.2.9/24", 'tcp = "192.0.2.9:80"'), ("2001:db8::9/64", 'http = "http://[2001:db8::9]/"')],
)
def test_a_node_check_of_the_floating_address_itself_is_warned_of(address, test):
    (warning,) = warnings_of(ip("a", address, more=f"node_check.{test}"))
    assert "could never start" in warning
    assert warnings_of(ip("a", address, more='node_check.tcp = "127.0.0.1:80"')) == []


def test_an_instances_node_check_must_be_well_formed():
    mistake = only_mistake(group('address = "192.0.2.1{{index}}/24"\nnode_check.tcp = "localhost:7000{{index}}"'))
    assert mistake.key == "groups.gw.members.ip.node_check.tcp"
