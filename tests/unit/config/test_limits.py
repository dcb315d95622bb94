"""What `check` refuses because the store could not hold it, or because a fence would not be one."""

import pytest

from tests.unit.config.configs import config_of, only_mistake, process, rule, warnings_of


def group(members, more="", name="g"):
    text = f"[groups.{name}]\n{more}\n"
    return text + "".join(f'members.{each} = {{ type = "process", command = ["a"]{rest} }}\n' for each, rest in members)


def env(size, character="x"):
    return f'env = {{ A = "{character * size}" }}'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (process("big", env(1_100_000)), "resources.big: the resource takes 1,100,"),
        (process("big", env(200_000, "\\u0001")), "the resource takes 1,200,"),
        (group((f"m{n}", f", {env(100_000)}") for n in range(10)), "groups.g: one instance takes"),
        (group((f"{'m' * 100}{n}", "") for n in range(150)), "groups.g: one instance takes"),
        (group([("a", f", {env(1000, '{{p}}')}")], f'pools.p = ["a", "{"b" * 1000}"]'), "one instance takes"),
        (
            group(((f"{'m' * 120}{n}", "") for n in range(8)), "max = 1000")
            + process("top")
            + rule("s", "stack", ["g", "top"]),
            "resources.top: with the names of all below it in a stack",
        ),
    ],
    ids=["resource", "escapes", "members", "order-of-members", "pool", "stack"],
)
def test_what_no_record_could_hold_is_refused(text, words):
    assert words in str(only_mistake(text))


def test_what_fits_is_not():
    assert "big" in config_of(process("big", env(890_000))).resources


@pytest.mark.parametrize("agent", ["fence_scsi", "/usr/sbin/fence_mpath", "fence_ifmib", "fence_dummy", "fence_kdump"])
def test_a_fence_agent_that_switches_no_power_is_refused(agent):
    mistake = str(only_mistake(f'nodes.a.fence.agent = "{agent}"'))
    assert f"nodes.a.fence.agent: {agent.rpartition('/')[2]} " in mistake and "watchdog" in mistake


def test_fence_sbd_is_only_as_good_as_the_sbd_that_reads_it():
    assert "even if no sbd" in warnings_of('nodes.a.fence.agent = "fence_sbd"')[0]


def test_a_parameter_can_make_an_agents_off_untrue():
    azure = 'nodes.a.fence = {{ agent = "fence_azure_arm", params.network-fencing = {} }}'
    assert "once the network is cut" in str(only_mistake(azure.format("true")))
    assert not warnings_of(azure.format("false"))
    assert "counts as off" in warnings_of('nodes.a.fence = { agent = "fence_virsh", params.missing_as_off = 1 }')[0]
