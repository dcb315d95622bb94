"""The feeder against a model of the kernel's device, on a clock that the test moves."""

import math
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halrm.watchdog.feeder import Feeder
from halrm.watchdog.seams import DeadlineAlreadySet, NoWatchdog, WatchdogSettings

W = 2.0
COMMAND = WatchdogSettings(reset_command=("reset",))


class Timer:
    """The device, as the feeder sees it."""

    def __init__(self, world):
        self.world = world

    def __getattr__(self, name):
        return getattr(self.world, name)

    def start(self):
        if self.world.cannot_start:
            raise NoWatchdog("cannot be started")
        self.world.running = True
        self.world.ping()


class World:
    """Clock, device, command and memory. The kernel's timer runs on when the daemon dies."""

    def __init__(self, config=None):
        self.time = 0.0
        self.fires = math.inf
        self.timeout = 60.0
        self.shortest = 1.0
        self.held = None
        self.opens = 0
        self.running = self.nowayout = False
        self.unusable = self.unsafe = self.failed = None
        self.disk_full = self.card_reset = self.cannot_start = False
        self.stalls = []  # before each of the next calls that ping
        self.saved = self.note = None
        self.launches = []
        self.lines = []
        self.start(config)

    def start(self, config=None):
        self.feeder = Feeder(config or WatchdogSettings(), lambda: self.time, Timer(self), self, self, self.log)
        self.wake = self.feeder.tick()

    def log(self, level, text):
        self.lines.append((level, text))

    def kill(self):
        if self.held:
            self.ping()
        self.held, self.wake = None, math.inf

    def restart(self, config=None):
        self.kill()
        self.start(config)

    def ask(self, deadline):
        try:
            return self.feeder.set_deadline(deadline)
        finally:
            self.wake = self.feeder.tick()

    def run(self, seconds):
        end = self.time + seconds
        while self.wake <= end:
            self.time = max(self.time, self.wake)
            self.wake = self.feeder.tick()
        self.time = max(self.time, end)

    @property
    def was_reset(self):
        return self.time > self.fires

    def open(self, path):
        if self.unusable:
            raise NoWatchdog(self.unusable)
        assert not self.held
        self.held = path
        self.opens += 1
        self.running = True
        self.ping()

    def validate(self, argv=None):
        if self.unsafe:
            raise NoWatchdog(self.unsafe)

    def set_timeout(self, seconds):
        self.timeout = max(seconds, self.shortest)
        self.ping()
        return self.timeout

    def ping(self):
        assert self.held
        self.time += self.stalls.pop() if self.stalls else 0
        if self.running and not self.was_reset:
            self.fires = self.time + self.timeout

    def stop(self):
        assert self.held
        if not self.nowayout and not self.was_reset:
            self.running, self.fires = False, math.inf
        return not self.nowayout

    def disarm(self):
        self.stop()
        self.held = None

    def caused_boot(self):
        return self.card_reset

    def launch(self, argv):
        self.launches.append(self.time)

    def failure(self):
        return self.failed

    def load(self):
        return self.saved

    def save(self, armed):
        if self.disk_full:
            raise OSError(28, "No space left on device")
        assert armed is None or self.saved or self.running or not self.held, "the device runs before the first save"
        self.feeder.tick()  # as during a wait for the disk
        self.saved = armed

    def leave_note(self, text):
        self.note = text

    def last_reset(self):
        return ""


def test_the_device_runs_only_under_a_deadline_and_is_held_throughout():
    world = World()
    for _ in range(50):
        assert (world.fires, world.wake, world.held) == (math.inf, math.inf, "/dev/watchdog")
        world.time += 1000
        world.ask(world.time + 10)
        assert world.fires == world.time + W
        world.ask(None)
    assert (world.opens, len(world.lines)) == (1, 1)


def test_a_device_that_cannot_be_stopped_is_fed_for_ever():
    world = World()
    world.nowayout = True
    world.ask(10)
    world.ask(None)
    world.run(1000)
    assert world.time < world.fires < math.inf
    assert "cannot be stopped" in world.feeder.status


@pytest.mark.parametrize("fault", ["cannot_start", "unsafe", "disk_full"])
def test_a_first_deadline_that_is_refused_leaves_the_device_stopped(fault):
    world = World()
    setattr(world, fault, "no good")
    with pytest.raises(NoWatchdog):
        world.ask(10)
    world.run(1)
    assert (world.saved, world.fires) == (None, math.inf)


def test_a_refused_device_that_cannot_be_stopped_is_fed_until_it_is_fit():
    world = World()
    world.nowayout, world.unsafe = True, "no good"
    world.restart()
    world.run(100)
    with pytest.raises(NoWatchdog, match="no good"):
        world.ask(110)
    world.unsafe = None
    world.run(1)
    assert world.ask(110).timeout == W
    assert not world.was_reset


def test_a_halrm_that_expects_no_deadline_leaves_one_alone():
    world = World()
    assert world.feeder.expect_released().timeout == W
    world.ask(10)
    with pytest.raises(DeadlineAlreadySet):
        world.feeder.expect_released()
    world.run(100)
    assert 10 < world.fires <= 10 + W


def test_resets_within_one_timeout_of_the_deadline_and_leaves_a_note():
    world = World()
    assert world.ask(10) == (W, "/dev/watchdog", "")
    assert world.saved.deadline == 10
    world.run(100)
    assert 10 < world.fires <= 10 + W
    assert "deadline" in world.note


def test_acknowledges_the_timeout_that_was_read_back():
    world = World()
    world.feeder.stop()
    world.shortest = 5.0
    world.start()
    assert world.ask(10).timeout == world.saved.settings.timeout == 5.0


@pytest.mark.parametrize("restarted", [False, True])
@pytest.mark.parametrize("answer", [None, 1000.0])
def test_an_answer_after_the_deadline_still_saves_the_host(restarted, answer):
    world = World()
    world.ask(10)
    world.run(11)
    if restarted:
        world.restart()
    world.ask(answer)
    world.run(100)
    assert not world.was_reset
    assert world.note is None


def test_a_restart_in_time_keeps_the_deadline():
    world = World()
    world.ask(10)
    world.run(3)
    world.restart()
    world.run(100)
    assert 10 < world.fires <= 10 + W


def test_a_restart_after_the_deadline_never_opens_the_device():
    world = World()
    world.ask(10)
    world.run(10.5)
    for _ in range(20):
        world.restart()
        world.run(0.5)
    assert world.opens == 1
    assert world.fires == 10.5 + W


def test_the_deadline_is_checked_between_opening_and_setting_the_timeout():
    world = World()
    world.ask(1)
    world.kill()
    world.stalls = [1.9, 1.9, 1.9]
    world.start()
    assert world.fires == 1.9 + W


@pytest.mark.parametrize("edit", [WatchdogSettings(timeout=30), WatchdogSettings(device="/dev/watchdog1"), COMMAND])
def test_an_edit_waits_for_the_release(edit):
    world = World()
    before = world.ask(10)
    world.restart(edit)
    assert world.ask(11) == before
    assert (world.held, world.timeout) == ("/dev/watchdog", W)
    after = world.ask(None)
    assert (after.timeout, after.device) == (edit.timeout, "reset_command" if edit.reset_command else edit.device)
    world.run(100)
    assert not world.was_reset


def test_a_device_that_became_slower_is_not_fed_until_the_release():
    world = World()
    world.ask(100)
    world.shortest = 5.0
    world.restart()
    world.run(4)
    with pytest.raises(NoWatchdog, match="promise rests on 2 s"):
        world.ask(101)
    assert world.fires == 5.0
    assert world.ask(None).timeout == 5.0
    world.run(100)
    assert not world.was_reset


def test_stopping_disarms_only_without_a_deadline():
    world = World()
    world.ask(10)
    assert not world.feeder.stop()
    assert world.held
    world.ask(None)
    assert world.feeder.stop()
    assert world.fires == math.inf


@pytest.mark.parametrize("fault", ["unusable", "unsafe"])
def test_a_refused_device_is_said_once_left_disarmed_and_tried_again(fault):
    world = World()
    world.feeder.stop()
    setattr(world, fault, "no good")
    world.start()
    world.run(100)
    with pytest.raises(NoWatchdog, match="no good"):
        world.ask(110)
    assert (world.saved, world.fires) == (None, math.inf)
    assert [level for level, _ in world.lines].count("error") == 1
    setattr(world, fault, None)
    world.run(3)
    assert world.ask(110).timeout == W


def test_a_deadline_that_was_not_saved_is_not_acknowledged_but_a_release_holds():
    world = World()
    world.ask(10)
    world.disk_full = True
    with pytest.raises(NoWatchdog, match="No space"):
        world.ask(20)
    world.run(10.5)
    assert world.note
    world.ask(None)
    world.run(100)
    assert not world.was_reset


def test_a_reset_without_a_note_is_told_from_the_boot_status():
    world = World()
    world.card_reset = True
    assert "device fired" in world.ask(None).last_reset


def test_reset_command_runs_once_one_timeout_after_the_deadline_even_across_a_restart():
    world = World(COMMAND)
    assert world.wake == math.inf
    assert world.ask(10).device == "reset_command"
    world.run(11)
    world.restart(COMMAND)
    world.run(100)
    assert (world.launches, world.opens) == ([10 + W], 0)


def test_a_failed_reset_command_is_run_again_until_the_release():
    world = World(COMMAND)
    world.failed = "status 1"
    world.ask(10)
    world.run(13)
    world.ask(None)
    world.run(100)
    assert world.launches == [12, 12.5, 13]
    assert "called off" in str(world.lines) and world.note is None


def test_a_release_after_reset_command_has_run_keeps_the_cause_for_the_next_boot():
    world = World(COMMAND)
    world.ask(10)
    world.run(13)
    world.ask(None)
    assert "too late" in str(world.lines) and "deadline" in world.note


STEPS = st.one_of(
    st.tuples(st.sampled_from(["run", "stall", "hang"]), st.floats(0, 2.5)),
    st.tuples(st.just("restart"), st.sampled_from([1.0, 2.0, 30.0])),
    st.tuples(st.just("ask"), st.floats(0, 5)),
)


@settings(max_examples=300, deadline=None)
@given(st.lists(STEPS, max_size=30))
def test_no_stall_or_restart_puts_the_reset_off_beyond_three_timeouts(steps):
    world = World()
    world.ask(latest := 3.0)
    for step, value in steps:
        if step == "run":
            world.run(value)
        elif step == "stall":
            world.stalls.append(value)
        elif step == "hang":
            world.time += value
        elif step == "restart":
            world.restart(WatchdogSettings(timeout=value))
        else:
            latest = max(latest, world.time + value)
            with suppress(NoWatchdog):
                world.ask(world.time + value)
    world.run(100)
    assert world.fires <= latest + 3 * W + 1e-9
