import subprocess

from hacore.config.model import Config
from hacore.records.events import Event
from hacrm.monitoring import backlog, published
from hacrm.monitoring.retained import level
from tests.lab.broker import Broker, free_port
from tests.lab.certificates import Authority
from tests.lab.host import wait_until
from tests.unit.hacrm.monitoring.manager import KV, SECRET, resources


def using(broker):
    return f'[mqtt]\nurl = "{broker.url}"\n'


def holds(broker, *topics):
    wait_until(lambda: set(broker.retained()) == set(topics), f"the broker to hold {topics}", every=0.2)


def test_state_is_retained_and_cleared_and_events_are_told_once(broker, manager):
    heard = broker.listen()
    first = manager(using(broker))
    holds(broker, "managers/a", "resources/web", "resources/db")
    second = manager(using(broker), name="b")
    first.apply(resources("web", "a.b:c"))
    holds(broker, "managers/a", "managers/b", "resources/web", "resources/a.b:c")
    assert broker.retained()["resources/web"]["state"] == "waiting"
    wait_until(lambda: any(topic == "events" and each["kind"] == "removed" for topic, each in heard()), "the removal")

    first.stop()
    wait_until(lambda: ("managers/a", {"online": False, "elected": False}) in heard(), "the last will")
    second.apply(resources("web"))
    holds(broker, "managers/b", "resources/web")
    wait_until(lambda: sum(topic == "events" and each["kind"] == "removed" for topic, each in heard()) > 1, "events")
    events = [each for topic, each in heard() if topic == "events"]
    assert [(e["host"], e["resource"]) for e in events if e["kind"] == "removed"] == [("a", "db"), ("b", "a.b:c")]
    assert [each["node"] for each in events if each["kind"] == "elected"] == ["a", "b"]
    assert SECRET not in str(heard())


def test_a_replicated_resource_has_topics_for_its_parts_and_for_the_whole(broker, manager):
    broker.publish("resources/kv@gone", '{"state": "started"}', retain=True)
    running = manager(using(broker), config=KV)
    holds(broker, "managers/a", "resources/kv/primary", "replicated/kv")
    assert broker.retained()["replicated/kv"]["primary"]["node"] is None
    assert level("kv@node1") == "kv@node1"
    running.apply(resources("kv"))
    holds(broker, "managers/a", "resources/kv")


def test_what_an_earlier_manager_left_is_corrected_also_after_a_reconnect(broker, manager):
    for topic in ("resources/gone/0/app", "nodes/gone", "groups/gone", "resources/web"):
        broker.publish(topic, '{"state": "started"}', retain=True)
    running = manager(using(broker))
    holds(broker, "managers/a", "resources/web", "resources/db")
    wait_until(lambda: broker.retained()["resources/web"]["state"] == "waiting", "the correction")
    broker.kill()
    running.apply(resources("web"))
    wait_until(lambda: running.said("cannot be used"), "the complaint")
    broker.start()
    holds(broker, "managers/a", "resources/web")
    assert len(running.said("cannot be used")) == len(running.said("mqtt works again")) == 1


def test_numbers_reach_a_standby_too_and_are_forgotten_with_the_broker(broker, manager):
    managers = [manager(using(broker)), manager(using(broker), name="b")]
    wait_until(lambda: all(each.metric("mqtt_connected") for each in managers), "connections")
    broker.publish("metrics/load", " 12.5\n")
    for payload in ("nan", "-inf", "1e999", "twelve", '{"value": 1}', "9" * 100_000):
        broker.publish("metrics/load", payload)
    for each in managers:
        wait_until(lambda each=each: each.metric('mqtt_payloads_dropped_total{reason="too_long"}') == 1, "the last")
        assert each.metric('mqtt_payloads_dropped_total{reason="not_a_number"}') == 5
        assert each.metric('mqtt_value{name="load"}') == 12.5
    broker.kill()
    wait_until(lambda: all(each.metric('mqtt_value{name="load"}') is None for each in managers), "forgetting")


def test_tls_and_a_password(tmp_path, stack, manager):
    authority, stranger = Authority(tmp_path / "tls"), Authority(tmp_path / "other")
    cert, key = authority.issue("broker", "127.0.0.1")
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "ha", SECRET], check=True)
    settings = f"certfile {cert}\nkeyfile {key}\npassword_file {tmp_path / 'users'}"
    flags = ("--cafile", authority.path, "-u", "ha", "-P", SECRET)
    broker = stack.enter_context(Broker(tmp_path, "127.0.0.1", free_port(), settings, flags))
    login = f'{using(broker).replace("mqtt:", "mqtts:")}username = "ha"\npassword_file = "../pw"\n'

    trusting = manager(f'{login}ca = "{authority.path}"\n')
    wait_until(lambda: trusting.said("pw does not exist"), "the complaint")
    (tmp_path / "pw").write_text(f"{SECRET}\n")
    doubting = manager(f'{login}ca = "{stranger.path}"\n', name="b")
    wait_until(lambda: doubting.said("certificate verify failed"), "the refusal")
    holds(broker, "managers/a", "resources/web", "resources/db")
    assert not trusting.said(SECRET) and not doubting.said(SECRET)


def test_the_backlog_keeps_the_newest_and_counts_the_rest():
    queue = backlog.Backlog()
    for number in range(backlog.LENGTH + 5):
        queue.add(backlog.Notice.of(Event("test", ""), number, "default", "a"))
    assert (queue.dropped, queue.take(1)[0].time, len(queue.take(10**6))) == (5, 5, backlog.LENGTH - 1)


def test_names_are_bounded_and_an_empty_payload_withdraws_a_number():
    numbers = published.Published(Config)
    for number in range(published.MOST_NAMES + 3):
        numbers.take(f"n{number}", b"1")
    numbers.take("n0", b"")
    assert numbers.dropped[published.Flaw.TOO_MANY_NAMES] == 3 and "n0" not in numbers.values()


def test_a_name_is_never_a_wildcard():
    assert (level("web/0/a.b:c"), level("+/#\0")) == ("web/0/a.b:c", "%2B/%23%00")
