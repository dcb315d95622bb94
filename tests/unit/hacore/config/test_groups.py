from xml.etree import ElementTree

import pytest

from hacore.config.model import Ip
from hacore.config.templates.rendering import render
from tests.unit.hacore.config.configs import EXAMPLE, apart, config_of, only_mistake, process, warnings_of

APP = 'type = "process"\ncommand = ["serve"]'
IP = 'type = "ip"\naddress = "{{address}}/24"'
POOL = 'pools.address = "192.0.2.20-192.0.2.23"'


def group(keys, name="g", **members):
    tables = "".join(
        f"[groups.{name}.members.{member}]\n{text}\n" for member, text in (members or {"app": APP}).items()
    )
    return f"[groups.{name}]\n{keys}\n{tables}"


def group_of(keys, **members):
    return config_of(group(keys, **members)).groups["g"]


def test_an_instance_has_its_own_values_and_references():
    ip, app = render("api", config_of(EXAMPLE).groups["api"], 3, {"address": "192.0.2.25", "port": "8001"})
    assert (ip.name, ip.run) == ("api/3/ip", Ip("192.0.2.25/24"))
    assert app.run.command == ("/usr/bin/serve", "--bind", "192.0.2.25:8001", "--id", "3")
    assert (app.requires, app.after, app.check.tcp) == (("api/3/ip",), ("db1",), "192.0.2.25:8001")


@pytest.mark.parametrize(
    ("keys", "counts"),
    [
        ("", (1, 1, 1)),
        ("instances = 3", (1, 3, 3)),
        ("instances = 0", (0, 0, 1)),
        ("min = 2\nmax = 5", (2, 2, 5)),
        ("min = 0\nmax = 5", (0, 1, 5)),
        (POOL, (1, 1, 4)),
    ],
)
def test_default_counts(keys, counts):
    read = group_of(keys)
    assert (read.min, read.instances, read.max) == counts


@pytest.mark.parametrize(
    ("pool", "values"),
    [
        ('"192.0.2.255 - 192.0.3.9"', ("192.0.2.255", "192.0.3.0", "192.0.3.1")),
        ('"2001:DB8::f-2001:db8::ffff:ffff:ffff"', ("2001:db8::f", "2001:db8::10", "2001:db8::11")),
        ('"52:54:00:00:00:FF-52:54:00:00:01:01"', ("52:54:00:00:00:ff", "52:54:00:00:01:00", "52:54:00:00:01:01")),
        ('[80, "8000-8009"]', ("80", "8000", "8001")),
        ('["disk-a", "/dev/b", "c d"]', ("disk-a", "/dev/b", "c d")),
    ],
)
def test_pools(pool, values):
    assert group_of(f"max = 3\npools.p = {pool}").pools == {"p": values}


def test_values_are_escaped_for_where_they_go():
    vm = """type = "vm"\ndomain = "{{group}}-{{index}}"
destination_uri = "qemu://{{ node }}/system"
xml = "<domain><name>{{group}}-{{index}}</name><disk file='{{text}}'/></domain>"
check.http = "http://{{address}}:80/{{text}}"
"""
    unit = 'type = "systemd"\nunit = "app@{{text}}"\ncheck.tcp = "{{address}}:80"'
    app = 'type = "process"\ncommand = ["x", "{{text}}", "{{.Id}}"]\nenv.A = "{{address}}"'
    text = "a'/><b &{{index}}"
    read = group_of(f'pools = {{ address = "2001:db8::1", text = "{text}" }}', vm=vm, unit=unit, app=app)
    vm, unit, app = render("g", read, 0, {"address": "2001:db8::1", "text": text})
    assert ElementTree.fromstring(vm.run.xml).find("disk").get("file") == text
    assert (vm.run.domain, vm.run.destination_uri) == ("g-0", "qemu://{{node}}/system")
    assert vm.check.http.startswith("http://[2001:db8::1]:80/a%27%2F%3E")
    assert unit.run.unit.startswith("app@a\\x27\\x2f") and unit.run.unit.endswith(".service")
    assert unit.check.tcp == "[2001:db8::1]:80"
    assert (app.run.command, app.run.env) == (("x", text, "{{.Id}}"), {"A": "2001:db8::1"})


VM = 'type = "vm"\ndomain = "d{{index}}"\nxml = """<domain><name>d{{index}}</name>%s</domain>"""'
SCALE = 'max = 2\nautoscale = { metric = "%s", above = 0.5, below = %s }'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            group("max = 2", ip='type = "ip"\naddress = "192.0.2.1/24"'),
            "share the address 192.0.2.1; give the group a pool",
        ),
        (group("max = 2", vm='type = "vm"\ndomain = "{{group}}"'), "share the domain g"),
        (group("max = 2", app='type = "systemd"\nunit = "app"'), "app@{{index}}.service"),
        (group("max = 2", vm=VM % "<uuid>1</uuid>"), "share the UUID"),
        (group("max = 2", vm=VM % "<devices><interface><mac address='a'/></interface></devices>"), "share the MAC"),
        (group("max = 2", vm=VM % "<open>"), "not well formed"),
        (group(f"max = 6\n{POOL}", ip=IP), "add 2 more, or set max = 4"),
        (
            group(POOL, ip=IP) + group('max = 1\npools.a = "192.0.2.23-192.0.2.30"', "h"),
            "overlaps groups.g.pools.address",
        ),
        (group(POOL, ip=IP) + group(POOL, "h", ip=IP), "overlaps groups.g.pools.address"),
        (group(f"max = 1\n{POOL}", ip=IP) + '[resources.vip]\ntype = "ip"\naddress = "192.0.2.22/24"', "resources.vip"),
        (group('pools.p = ["1-9", 5]'), "holds 5 twice"),
        (group('pools.p = "9-1"'), "backwards"),
        (group('pools.p = "192.0.2.20-29"'), "not a value or a range"),
        (group('pools.p = "8000,8001"'), "or a list"),
        (group('pools.p = "192.0.2.0/24"'), "prefix length"),
        (group('pools.index = "1-2"'), "rename"),
        (group('pools.address = "192.0.2.254-192.0.2.255"', ip=IP), "in instance 1"),
        (
            group(POOL, ip=IP.replace("{{address", "{{adress")),
            'unknown placeholder {{adress}}; did you mean "address"?',
        ),
        (group("", app=APP + '\nenv.A = "{{node}}"'), "HA_NODE"),
        (group(SCALE % ("cpu", "0.5")), "lower below"),
        (group(SCALE % ("net_rx", "0.1")), "type vm and ip"),
        (group(SCALE % ("cpu", '0.1, member = "ap"')), 'did you mean "app"?'),
        (group("min = 3\nmax = 2"), "more than max"),
        (group("instances = 3\nmax = 2"), "not between"),
        (group('together = [["app", "x"]]'), "no member"),
        (group("", app=APP + '\nrequires = ["x"]'), "no resource"),
        (group("max = 2", a=APP + '\nafter = ["b"]', b=APP + '\nafter = ["a"]'), "ordering cycle"),
        (group("members = {}").split("[groups.g.")[0], "no members"),
        (group("") + process("g"), "same name"),
        (group("") + process("a", 'requires = ["g"]'), "is a group"),
    ],
)
def test_refusals(text, words):
    assert words in str(only_mistake(text))


def test_a_group_that_cannot_grow_may_have_a_fixed_address():
    assert group_of("", ip='type = "ip"\naddress = "192.0.2.1/24"').max == 1


def test_a_rule_may_name_a_group():
    assert warnings_of(group("max = 3") + apart("x", "g")) == []


def test_a_threshold_may_be_a_size():
    assert group_of('max = 2\nautoscale = { metric = "memory", above = "1G", below = 0 }').autoscale.above == 2**30
