"""The node's part in the primary role: duties, the unpromoted start, and demotions."""

import asyncio

import pytest
from msgspec.structs import replace

from hactl.sim.world.agent import SimAgent
from hactl.sim.world.data import Writes
from halrm.enrolment.enroller import Enroller
from halrm.seams import AgentError, Presence, ProbeResult, Undecided
from tests.unit.halrm.executor.recording import ask, edit, process, record_rounds
from tests.unit.halrm.executor.test_running_on import since
from tests.unit.simulated import Cluster

ROLE = "kv/primary"
COMMANDS = ", ".join(f'{each} = ["{each}"]' for each in ("promote", "demote", "is_primary", "position", "follow"))
KV = process("kv", f'replicas = "all"\nprimary = {{ {COMMANDS} }}')
RUNNING = f'running = {{ "kv@alpha" = "alpha", "kv@beta" = "beta", "kv@gamma" = "gamma", "{ROLE}" = "alpha" }}\n'


def booted(faults="", config=KV):
    cluster = Cluster(config, RUNNING + faults)
    cluster.boot()
    return cluster


def standing(cluster, host):
    return cluster.state().reports[f"kv@{host}"][host].standing


def calls_of(monkeypatch, method):
    """Returns a list that gains the resource's name for each call of the agents."""
    calls, real = [], getattr(SimAgent, method)

    def noting(agent, resource, *more):
        calls.append(resource.name)
        return real(agent, resource, *more)

    monkeypatch.setattr(SimAgent, method, noting)
    return calls


def test_follow_runs_once_for_each_term_and_each_start_and_never_on_the_primary(monkeypatch):
    follows = calls_of(monkeypatch, "follow")
    with booted() as cluster:
        assert sorted(follows) == ["kv@beta", "kv@gamma"]
        follows.clear()
        cluster.do("kill beta halrm", "crash kv@gamma")
        assert follows == ["kv@gamma"]
        follows.clear()
        cluster.hactl(f"move {ROLE} beta")
        assert sorted(follows) == ["kv@alpha", "kv@gamma"]
        term = cluster.state().resources[ROLE].election.term
        assert [standing(cluster, host).term for host in ("alpha", "beta", "gamma")] == [term] * 3


def test_a_follow_that_fails_is_reported_and_tried_again():
    with booted('faults.kv = { follow_failures = 9, on = "beta" }') as cluster:
        assert standing(cluster, "beta").term == 0 and "follow fail" in standing(cluster, "beta").follow_problem
        cluster.do(wait=30)
        assert standing(cluster, "beta") == standing(cluster, "gamma") and standing(cluster, "beta").term


@pytest.mark.parametrize("faults", [[], ["kill alpha halrm"]])
def test_a_slow_follow_does_not_undo_a_later_promotion(faults):
    with booted('faults.kv.follow_time = "20s"') as cluster:
        cluster.do(wait=20)
        cluster.hactl(f"move {ROLE} beta")
        cluster.do(*faults, wait=0)
        cluster.hactl("promote kv alpha --accept-loss")
        happened = since(cluster)
        cluster.do(wait=60)
        assert happened() == [] and cluster.running()[ROLE] == ["alpha"]


@pytest.mark.parametrize("turns", [None, *range(1, 120, 7)])
def test_a_replica_that_comes_back_as_a_primary_is_demoted_before_anybody_hears_of_it(turns):
    with booted(
        'faults.kv = { remembers_role = true, start_time = "0.2s" }\nfaults."kv/primary".stop_time = "3s"'
    ) as cluster:
        commits = record_rounds(cluster, "alpha")
        cluster.do("crash kv@alpha", *([f"kill alpha halrm after={turns}"] if turns else []), wait=0)
        ask(cluster, "status", wait=40)
        assert not any(reports[ROLE].from_probe for _, reports in commits if ROLE in reports)
        assert len(cluster.running()[ROLE]) == 1 and "kv@alpha" in cluster.running()
        assert not any(each.remembered for each in cluster.world.copies.named(ROLE))


def test_a_replica_that_starts_as_a_primary_and_cannot_be_demoted_is_stopped_even_in_an_outage():
    faults = 'faults.kv.remembers_role = true\nfaults."kv/primary".stop_fails = true'
    with booted(faults) as cluster:
        cluster.do("store off")
        cluster.do("crash kv@alpha")
        assert ROLE not in cluster.running() and "kv@alpha" not in cluster.running()
        assert "it has started as a primary, and the demotion failed" in cluster.log("alpha halrm")


@pytest.mark.parametrize("fault", ["stop_fails = true", 'stop_time = "100s"'])
def test_a_demotion_that_fails_when_the_lock_is_lost_stops_the_replica_in_time(fault):
    with booted(f'faults."{ROLE}".{fault}\nfaults.kv.stop_time = "50s"') as cluster:
        happened = since(cluster)
        cluster.do("network alpha off", wait=30)
        assert ("stop", "kv@alpha", "alpha") in happened() and "reset" not in [kind for kind, *_ in happened()]
        assert cluster.running()[ROLE] != ["alpha"] and "kv@alpha" not in cluster.running()
        cluster.do("heal", wait=90)
        assert cluster.status().resources["kv@alpha"].state == "started"


@pytest.mark.parametrize("then", [[], ["kill alpha halrm"]])
def test_a_cut_off_node_does_not_bring_back_a_primary_that_it_could_not_demote(then):
    with booted(f'faults."{ROLE}".stop_time = "100s"\nfaults.kv.remembers_role = true') as cluster:
        happened = since(cluster)
        cluster.do("network alpha off", wait=20)
        cluster.do(*then)
        assert ("start", "kv@alpha", "alpha") not in happened()
        assert cluster.running()[ROLE] in (["beta"], ["gamma"])


def test_a_leaving_node_gives_the_demotion_and_the_replica_each_their_stop_timeout():
    with booted(f'faults."{ROLE}".stop_time = "18s"', KV + 'stop_timeout = "20s"\n') as cluster:
        cluster.do(*(f"stop {host} hacrm" for host in ("alpha", "beta", "gamma")))
        cluster.do("stop alpha halrm", wait=60)
        assert "kv@alpha" not in cluster.running()
        assert "to end its primary role" not in cluster.log("alpha halrm")


def test_a_replica_that_starts_as_a_primary_while_run_dir_fills_up_is_not_left_as_one():
    with booted('faults.kv = { remembers_role = true, start_time = "1s" }') as cluster:
        cluster.do("store off")
        cluster.do("crash kv@alpha", wait=0.7)
        cluster.do("run_dir alpha full")
        assert ROLE not in cluster.running()


def test_a_replica_that_starts_as_a_primary_and_cannot_be_stopped_is_logged():
    with booted(f'faults.kv.remembers_role = true\nfaults."{ROLE}".stop_fails = true') as cluster:
        real = SimAgent.start

        async def start(agent, resource, token):
            await real(agent, resource, token)
            agent.kill = agent.stop = refuse

        async def refuse(_):
            raise AgentError("it is stuck")

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(SimAgent, "start", start)
            cluster.do("store off")
            cluster.do("crash kv@alpha")
        assert "kv@alpha may be up as a primary, and cannot be stopped" in cluster.log("alpha halrm")


def test_a_replica_that_stays_on_an_ailing_node_can_be_promoted_later():
    checks = 'check = { tcp = "127.0.0.1:1" }\nnode_check = { tcp = "127.0.0.1:2", failures = 99 }\n'
    with booted(config=KV + checks + 'start_timeout = "5s"\n') as cluster:
        cluster.do("checks beta fail", "crash kv@beta", wait=2)
        cluster.do("kill beta halrm")
        cluster.do("checks beta pass", wait=20)
        cluster.hactl(f"move {ROLE} beta", wait=15)
        assert cluster.running()[ROLE] == ["beta"]


def test_a_promotion_with_an_unknown_end_costs_the_replica_a_restart(monkeypatch):
    real = SimAgent.start

    async def start(agent, resource, token):
        if resource.name == ROLE:
            monkeypatch.undo()
            raise Undecided("promote was killed")
        await real(agent, resource, token)

    with booted() as cluster:
        happened = since(cluster)
        monkeypatch.setattr(SimAgent, "start", start)
        ask(cluster, f"move {ROLE} beta", wait=8)
        assert ("stop", "kv@beta", "beta") in happened()


def test_a_promotion_that_fails_does_not_settle_an_earlier_one_that_was_cut_short(monkeypatch):
    async def refuse(*_):
        monkeypatch.undo()
        raise AgentError("a promotion is under way")

    with booted(f'faults."{ROLE}".start_time = "10s"') as cluster:
        happened = since(cluster)
        ask(cluster, f"move {ROLE} beta", wait=4)
        monkeypatch.setattr(SimAgent, "start", refuse)
        cluster.do("kill beta halrm", wait=5)
        assert ("stop", "kv@beta", "beta") in happened()


def test_a_promotion_that_outlives_its_limit_costs_the_replica_a_restart():
    with booted(f'faults."{ROLE}".start_time = "30s"', KV + 'start_timeout = "5s"\n') as cluster:
        happened = since(cluster)
        ask(cluster, f"move {ROLE} beta", wait=8)
        assert ("stop", "kv@beta", "beta") in happened()
        assert "may yet take effect" in cluster.log("beta halrm")


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_a_role_fails_with_its_replica_and_spends_no_budget(fault):
    with booted(config=KV + 'check = { tcp = "127.0.0.1:1", failures = 1, interval = "0.2s" }\n') as cluster:
        commits = record_rounds(cluster, "alpha")
        cluster.do(f"{fault} kv@alpha", wait=0.5)
        failed = [reports[ROLE] for _, reports in commits if ROLE in reports and reports[ROLE].status == "failed"]
        assert failed and all(each.unfit and "kv@alpha is down" in each.detail for each in failed)


def test_a_replica_that_has_fallen_behind_since_its_election_is_not_promoted(monkeypatch):
    real = SimAgent.abort

    def losing_data(agent, resource):
        if resource.name == "kv@beta":
            cluster.world.data.of("kv", "beta").writes = Writes()
        return real(agent, resource)

    with booted() as cluster:
        happened = since(cluster)
        monkeypatch.setattr(SimAgent, "abort", losing_data)
        ask(cluster, f"move {ROLE} beta", wait=3)
        assert ("start", ROLE, "beta") not in happened()
        assert "kv@beta is at position 0 0, but was elected at" in cluster.log("beta halrm")


def test_a_replica_that_something_else_has_restarted_loses_the_role(monkeypatch):
    real, births = SimAgent.probe, {}

    async def probe(agent, resource):
        result = await real(agent, resource)
        return replace(result, births=(births.get(resource.name, "first"),))

    monkeypatch.setattr(SimAgent, "probe", probe)
    with booted(
        config=KV.replace('"process"', '"systemd"').replace('command = ["serve", "kv"]', 'unit = "kv.service"')
    ) as cluster:
        happened = since(cluster)
        births["kv@alpha"] = "second"
        cluster.do("kill alpha halrm", wait=5)
        assert happened()[0] == ("stop", ROLE, "alpha") and ("start", "kv@alpha", "alpha") in happened()
        assert "something other than halrm has restarted it" in cluster.log("alpha halrm")


def test_a_restart_while_it_had_no_role_does_not_count_against_a_replica_later(monkeypatch):
    real, births = SimAgent.probe, ["first"]

    async def probe(agent, resource):
        return replace(await real(agent, resource), births=tuple(births) if resource.primary else ())

    monkeypatch.setattr(SimAgent, "probe", probe)
    unit = KV.replace('"process"', '"systemd"').replace('command = ["serve", "kv"]', 'unit = "kv.service"')
    with booted(config=unit) as cluster:
        edit(cluster, "", wait=10, unset=["resources.kv.primary"])
        births[0] = "second"
        happened = since(cluster)
        edit(cluster, unit, wait=30)
        assert [each[:2] for each in happened()] == [("start", ROLE)]


def test_a_primary_that_is_made_by_hand_is_soon_demoted_and_follows_again():
    with booted() as cluster:
        cluster.do(f"by-hand start {ROLE} beta", wait=4)
        assert cluster.running()[ROLE] == ["alpha"] and cluster.world.data.of("kv", "beta").source == "alpha"


def test_replicas_that_gain_a_role_and_lose_it_are_not_restarted():
    with Cluster(process("kv", 'replicas = "all"')) as cluster:
        cluster.boot()
        happened = since(cluster)
        edit(cluster, KV, wait=10)
        [primary] = cluster.running()[ROLE]
        assert all(standing(cluster, host).term for host in ("alpha", "beta", "gamma"))
        edit(cluster, "", wait=10, unset=["resources.kv.primary"])
        assert happened() == [("start", ROLE, primary), ("stop", ROLE, primary)]


def test_a_role_whose_replica_was_restarted_in_an_outage_stays_failed_for_the_next_daemon():
    with booted() as cluster:
        commits = record_rounds(cluster, "alpha")
        cluster.do("store off")
        cluster.do("crash kv@alpha", wait=2)
        cluster.do("kill alpha halrm", wait=2)
        assert ROLE not in cluster.running() and "kv@alpha" in cluster.running()
        cluster.do("store on")
        assert next(each[ROLE].unfit for _, each in commits if ROLE in each and each[ROLE].status == "failed")


def test_a_new_duty_does_not_put_off_a_replicas_health_check():
    with booted(config=KV + 'check = { tcp = "127.0.0.1:1", failures = 3, interval = "5s" }\n') as cluster:
        cluster.do("hang kv@gamma", wait=0)
        for target in ("beta", "alpha", "beta", "alpha"):
            ask(cluster, f"move {ROLE} {target}", wait=5)
        assert "(3 in a row)" in cluster.log("gamma halrm")


def test_a_broken_replica_that_may_be_a_primary_is_stopped_before_the_first_promotion(monkeypatch):
    real, real_stop, broken = SimAgent._finding, SimAgent.stop, {"beta"}

    def finding(agent, resource):
        if agent._host in broken:
            return ProbeResult(Presence.UNKNOWN if resource.name == ROLE else Presence.BROKEN, "a part is left")
        return real(agent, resource)

    async def stop(agent, resource):
        if resource.name == "kv@beta":
            await asyncio.sleep(5)
            assert ROLE not in cluster.running()
            broken.clear()
        await real_stop(agent, resource)

    monkeypatch.setattr(SimAgent, "_finding", finding)
    monkeypatch.setattr(SimAgent, "_maybe_running", lambda _, resources: list(resources))
    monkeypatch.setattr(SimAgent, "stop", stop)
    with Cluster(KV) as cluster:
        cluster.boot()
        cluster.do(wait=20)
        assert not broken and len(cluster.running()[ROLE]) == 1


@pytest.mark.parametrize(
    ("loopbacks", "address", "told"),
    [("aaa", "", "127.0.0.1"), ("abc", "", "alpha"), ("abc", "192.0.2.1", "192.0.2.1")],
)
def test_a_loopback_address_is_only_for_replicas_that_share_it(monkeypatch, loopbacks, address, told):
    real, real_follow, addresses = Enroller._enrolment, SimAgent.follow, set()
    loopback_of = dict(zip(("alpha", "beta", "gamma"), loopbacks, strict=True))

    def enrolment(enroller):
        return replace(real(enroller), address="127.0.0.1", loopback=loopback_of[enroller._host.config.name])

    def follow(agent, replica, primary, address):
        addresses.add(address)
        return real_follow(agent, replica, primary, address)

    monkeypatch.setattr(Enroller, "_enrolment", enrolment)
    monkeypatch.setattr(SimAgent, "follow", follow)
    with booted(config=KV + (f'[nodes.alpha]\naddress = "{address}"\n' if address else "")) as cluster:
        assert addresses == {told}
        assert ("Set `address` under [nodes.alpha]" in cluster.hactl("doctor")) == (told == "alpha")


def test_a_restarted_halrm_does_not_follow_a_primary_whose_term_has_ended(monkeypatch):
    with booted("[sim.faults.kv]\nfollow_failures = 1000") as cluster:
        cluster.hactl(f"stop {ROLE}", wait=20)
        follows = calls_of(monkeypatch, "follow")
        cluster.do("kill beta halrm")
        assert follows == []
