"""Hands a request to the manager, so that it takes effect once or not at all."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.locks import Leader
from hacore.records.requests import Answer, Command, Request
from hacore.store.base import AtRevision, Delete, Put, StoreError, StoreFull
from hactl.client.reading import LOST_AFTER, LiveState, with_retries

USUAL_ANSWER = 2.0
ATTEMPT = 1.0

# This takes the answer's place, so that a put which was given up on cannot bring the request back.
WITHDRAWN = Answer(
    accepted=False,
    text="No manager answered, so the request was withdrawn and nothing was changed. "
    "See `systemctl status hacrm` on the hosts.",
)


OnDelay = Callable[[Leader | None, float], None]
OnWait = Callable[[float], None]


class FormatTooNew(Exception):
    """The store has a format that this version cannot write, so nothing was submitted. The text says which."""


class StoreLost(Exception):
    """The store failed while a request was under way. Unless it was `withdrawn`, it may still take effect."""

    def __init__(self, error: StoreError, *, withdrawn: bool) -> None:
        super().__init__(str(error))
        self.error = error
        self.withdrawn = withdrawn


async def submit(
    host: Host, view: LiveState, command: Command, within: float, *, on_delay: OnDelay | None, withdraw_on_cancel: bool
) -> Answer:
    """Returns the manager's answer. If none comes in time, the request is withdrawn, and the answer says so.

    A request that the manager answers as expired had no effect, so it is sent again while time is left.

    `on_delay` is called at most once, if the answer is late. It gets the elected manager and the time allowed.
    """
    if why := host.format.too_new:
        raise FormatTooNew(why)
    author = f"{user} on {host.config.name}" if (user := host.user()) else host.config.name
    within = max(within, USUAL_ANSWER)
    deadline = host.clock.now() + within

    def on_wait(waited: float) -> None:
        nonlocal on_delay
        if on_delay is not None and (waited >= USUAL_ANSWER or view.state.leader is None):
            on_delay(view.state.leader, within)
            on_delay = None

    while (left := deadline - host.clock.now()) > 0:
        request = Request(command, author, left, view.mirror.revision)
        answer = await _ask(host, view, request, deadline, on_wait, withdraw_on_cancel=withdraw_on_cancel)
        if not answer.expired:
            return _too_old(view.state.leader) if _is_unknown(answer) else answer
    return WITHDRAWN


def _is_unknown(answer: Answer) -> bool:
    """Whether the manager does not know the command. Released versions say so only in these words."""
    return answer.text.startswith("the manager cannot read this request") and "$.command" in answer.text


def _too_old(leader: Leader | None) -> Answer:
    manager = f"The manager on {leader.node}" if leader else "The manager"
    return Answer(False, f"{manager} is too old for this command, so nothing was changed. Upgrade hacrm there.")


async def _ask(
    host: Host, view: LiveState, request: Request, deadline: float, on_wait: OnWait, *, withdraw_on_cancel: bool
) -> Answer:
    request_id = host.machine.new_id()
    try:
        await with_retries(host, lambda: _put(host, request_id, request))
        answer = await _answer(host, view, request_id, deadline - host.clock.now(), on_wait)
        if answer is None and not await with_retries(host, lambda: _withdraw(host, request_id)):
            # The answer came at the last moment.
            answer = await _answer(host, view, request_id, LOST_AFTER, lambda _: None)
    except StoreFull:
        raise
    except StoreError as error:
        raise StoreLost(error, withdrawn=await _try_to_withdraw(host, request_id)) from error
    except (asyncio.CancelledError, OSError):
        if withdraw_on_cancel:
            await _try_to_withdraw(host, request_id)
        raise
    return answer or WITHDRAWN


async def _put(host: Host, request_id: str, request: Request) -> None:
    """A guard can fail only because an earlier attempt arrived after all."""
    absent = [AtRevision(keys.REQUESTS + request_id, 0), AtRevision(keys.ANSWERS + request_id, 0)]
    await host.store.commit(absent, [Put(keys.REQUESTS + request_id, host.format.encode(request))], timeout=ATTEMPT)


async def _withdraw(host: Host, request_id: str) -> bool:
    writes = (Delete(keys.REQUESTS + request_id), Put(keys.ANSWERS + request_id, host.format.encode(WITHDRAWN)))
    return await host.store.commit([AtRevision(keys.ANSWERS + request_id, 0)], writes, timeout=ATTEMPT) is not None


async def _try_to_withdraw(host: Host, request_id: str) -> bool:
    with suppress(StoreError):
        return await _withdraw(host, request_id)
    return False


async def _answer(host: Host, view: LiveState, request_id: str, within: float, on_wait: OnWait) -> Answer | None:
    began = host.clock.now()
    while request_id not in view.state.answers:
        waited = host.clock.now() - began
        if waited >= within:
            return None
        on_wait(waited)
        await view.advance(within - waited + 1e-6)
    return view.state.answers[request_id]
