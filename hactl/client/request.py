"""Handing a request to the manager, so that it takes effect once or not at all."""

import asyncio
from contextlib import suppress

from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.requests import Answer, Command, Request
from hacore.store.base import AtRevision, Delete, Put, StoreError, StoreFull
from hactl.cli.call import Call
from hactl.cli.errors import unreachable
from hactl.cli.failure import Exit, Failure
from hactl.client.reading import LOST_AFTER, LiveState, patiently

USUAL_ANSWER = 2.0
ATTEMPT = 1.0

# It takes the answer's place, so that a put which was given up on cannot bring the request back.
WITHDRAWN = Answer(
    accepted=False,
    text="No manager answered, so the request was withdrawn and nothing was changed. "
    "See `systemctl status hacrm` on the hosts.",
)


async def ask(call: Call, view: LiveState, command: Command, within: float) -> Answer:
    """If no manager answers in time, the request is withdrawn, and the answer is a refusal that says so."""
    host = await call.host()
    if why := host.format.too_new:
        raise Failure(f"Nothing was changed, because {why}.")
    ident = host.machine.new_id()
    try:
        await patiently(host, lambda: _put(host, ident, Request(command, host.config.name)))
        answer = await _answer(call, view, ident, max(within, USUAL_ANSWER))
        if answer is None and not await patiently(host, lambda: _withdraw(host, ident)):
            answer = await _answer(call, view, ident, LOST_AFTER, quiet=True)  # it came at the last moment
    except StoreFull:
        raise
    except StoreError as error:
        withdrawn = await _try_to_withdraw(host, ident)
        fate = "The request was withdrawn." if withdrawn else "The request may still take effect: see `hactl status`."
        raise Failure(f"{unreachable(error)} {fate}", Exit.UNREACHABLE) from error
    except (asyncio.CancelledError, OSError):
        if call.real:  # a simulated host's tasks are cancelled when it loses power
            await _try_to_withdraw(host, ident)
        raise
    return answer or WITHDRAWN


async def _put(host: Host, ident: str, request: Request) -> None:
    """A guard can fail only because an earlier attempt arrived after all."""
    absent = [AtRevision(keys.REQUESTS + ident, 0), AtRevision(keys.ANSWERS + ident, 0)]
    await host.store.commit(absent, [Put(keys.REQUESTS + ident, host.format.encode(request))], timeout=ATTEMPT)


async def _withdraw(host: Host, ident: str) -> bool:
    writes = (Delete(keys.REQUESTS + ident), Put(keys.ANSWERS + ident, host.format.encode(WITHDRAWN)))
    return await host.store.commit([AtRevision(keys.ANSWERS + ident, 0)], writes, timeout=ATTEMPT) is not None


async def _try_to_withdraw(host: Host, ident: str) -> bool:
    with suppress(StoreError):
        return await _withdraw(host, ident)
    return False


async def _answer(call: Call, view: LiveState, ident: str, within: float, *, quiet: bool = False) -> Answer | None:
    clock = (await call.host()).clock
    began, told = clock.now(), quiet
    while ident not in view.state.answers:
        waited = clock.now() - began
        if waited >= within:
            return None
        if not told and (waited >= USUAL_ANSWER or view.state.leader is None):
            leader, told = view.state.leader, True
            absence = f"The manager on {leader.node} does not answer" if leader else "No manager is running"
            call.out.warn(f"{absence}. Waiting up to {within:g} s for one.")
        await view.advance(within - waited + 1e-6)
    return view.state.answers[ident]
