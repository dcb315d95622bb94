import pytest

from tests.unit.hactl.importers.pacemaker.cibs import Imported, device, node, params, primitive, xml

PASSWORD = "hunter2-of-the-bmc"


def bmc(host, **more):
    return device(f"bmc-{host}", "fence_ipmilan", **{"ip": f"{host}-bmc", "pcmk_host_list": host} | more)


def strip(name, **more):
    return device(name, "fence_apc", ip=name, pcmk_host_map="ash:1;elm:2", **more)


def levels(*each, **target):
    return xml(
        "fencing-topology",
        *(
            xml("fencing-level", id=f"level-{index}", index=index, devices=one, **target)
            for index, one in enumerate(each, 1)
        ),
    )


def devices_of(result, name):
    return [(each.level, each.params["ip"], each.params.get("plug")) for each in result.config.nodes[name].devices]


def test_a_bmc():
    result = Imported(bmc("ash", passwd=PASSWORD, delay=5, pcmk_reboot_action="off", pcmk_monitor_timeout=60))
    assert result.nodes["ash"]["fence"] == {
        "agent": "fence_ipmilan",
        "params": {"ip": "ash-bmc"},
        "secrets": {"passwd": "/etc/hacrm/secrets/bmc-ash.passwd"},
        "delay": "5s",
        "action": "off",
    }
    assert result.nodes["elm"] == {} and result.resources == {} and "--get-parameter passwd" in result.notes


@pytest.mark.parametrize(
    "resources",
    [
        bmc("ash", password=PASSWORD),
        bmc("ash", snmp_priv_passwd=PASSWORD, community=PASSWORD, apikey=PASSWORD),
        bmc("ash", password_script=f"echo {PASSWORD}"),
        bmc("ash", url=f"https://admin:{PASSWORD}@bmc/"),
        bmc("ash", passwd=PASSWORD, **{"no name": "x"}),
        bmc("ash", passwd=PASSWORD) + primitive("helper", params(pw=PASSWORD)),
        device("old", "external/ibmrsa", password=PASSWORD),
        device("old", "external/ipmi", hostname="ash", passwd=PASSWORD),
        bmc("ash", passwd=PASSWORD) + primitive("evacuate", params(password=PASSWORD)),
    ],
)
def test_no_password_is_printed(resources):
    result = Imported(resources)
    assert PASSWORD not in result.text + result.notes and result.notes


def test_a_host_map_with_two_plugs_for_one_node():
    result = Imported(
        device("pdu", "fence_apc", ip="pdu", pcmk_host_map="ash:1,2; ELM=3", pcmk_delay_base="ash:0s;elm:4s")
    )
    assert devices_of(result, "ash") == [(1, "pdu", "1"), (1, "pdu", "2")] and devices_of(result, "oak") == []
    assert devices_of(result, "elm") == [(1, "pdu", "3")] and result.config.nodes["elm"].devices[0].delay == 4


def test_a_hypervisor_is_asked_for_each_node_by_name():
    result = Imported(device("host", "fence_virsh", ip="host"))
    assert [devices_of(result, name) for name in ("ash", "oak")] == [[(1, "host", "ash")], [(1, "host", "oak")]]


def test_without_levels_any_one_device_is_enough():
    assert devices_of(Imported(bmc("ash") + strip("pdu")), "ash") == [(1, "ash-bmc", None), (2, "pdu", "1")]


@pytest.mark.parametrize(
    "target", [{"target": "ash"}, {"target_pattern": "^a"}, {"target_attribute": "rack", "target_value": "1"}]
)
def test_levels(target):
    resources = bmc("ash") + strip("left") + strip("right")
    result = Imported(resources, "", levels("bmc-ash", "left,right", **target), nodes=[node("ash", rack="1"), "elm"])
    assert devices_of(result, "ash") == [(1, "ash-bmc", None), (2, "left", "1"), (2, "right", "1")]


def test_half_a_level_is_never_kept():
    resources = bmc("ash") + strip("left") + device("right", "external/wti", pcmk_host_list="ash")
    result = Imported(resources, "", levels("bmc-ash", "left,right", target="ash"))
    assert devices_of(result, "ash") == [(1, "ash-bmc", None)] and result.left_out == ["right", "level-2"]


@pytest.mark.parametrize(
    "unsafe",
    [
        device("it", "fence_ipmilan", ip="bmc"),
        device("it", "fence_ilo4", ipaddr="bmc", pcmk_host_list="ash elm"),
        device("it", "fence_virsh", ip="host", port="ash", pcmk_host_list="ash,elm"),
        device("it", "fence_drac5", ip="drac"),
        device("it", "fence_virsh", ip="host", uuid="1-2", pcmk_host_list="ash elm"),
        device("it", "fence_apc", ip="pdu", pcmk_host_map="ash:1,elm:2"),
        device("it", "fence_scsi", pcmk_host_list="ash"),
        device("it", "fence_apc", ip="pdu", pcmk_off_action="reboot"),
    ],
)
def test_a_device_that_could_confirm_for_a_host_that_runs_on_is_left_out(unsafe):
    result = Imported(unsafe)
    assert result.left_out == ["it"] and not any(each.devices for each in result.config.nodes.values())


@pytest.mark.parametrize("name", ["stonith_enabled", "fencing_enabled"])
def test_a_device_that_pacemaker_did_not_use_is_left_out(name):
    assert Imported(bmc("ash"), **{name: "false"}).left_out == ["bmc-ash"]


def test_the_watchdog_takes_the_place_of_sbd():
    result = Imported(device("sbd", "fence_sbd", devices="/dev/sdb"))
    assert result.left_out == [] and "the watchdog takes the place" in result.notes


def test_entries_with_one_index_are_one_level():
    entries = (xml("fencing-level", target="ash", index=1, devices=each) for each in ("left", "right"))
    result = Imported(strip("left") + strip("right"), "", xml("fencing-topology", *entries))
    assert devices_of(result, "ash") == [(1, "left", "1"), (1, "right", "1")]


def test_a_password_that_is_not_in_the_cib_and_a_slow_device():
    result = Imported(bmc("ash", password="lrm://", pcmk_off_timeout="15min"))
    assert "cibsecret get bmc-ash password" in result.notes and "had 900 s" in result.notes
