"""Publishes events and state to an MQTT broker, and receives numbers for autoscaling. It accepts no commands."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import aiomqtt
import msgspec

from hacore.config.node import MqttConfig
from hacore.host.threads import in_thread
from hacore.tls import client_context
from hacore.waiting import first
from hacrm.monitoring.backlog import Notice
from hacrm.monitoring.parts import POLL_INTERVAL, Parts, Unavailable
from hacrm.monitoring.retained import BRANCHES, OFFLINE, Retained, level, presence

KEEPALIVE = 5  # seconds; a frozen broker is given up after twice this time
TIMEOUT = 10.0
BATCH = 20  # messages under way at once
LONGEST_PASSWORD = 65535
QUIET = logging.Logger("mqtt", logging.CRITICAL + 1)  # what matters arrives as an exception


class Mqtt:
    """Holds one connection to the broker at a time.

    An event that the broker has not confirmed is sent again on the next connection. Only the elected manager publishes
    the cluster's retained state.
    """

    def __init__(self, parts: Parts, config: MqttConfig) -> None:
        self._parts = parts
        self._config = config
        self._root = f"hacrm/{level(parts.host.config.cluster)}/"
        self._own = f"managers/{level(parts.host.config.name)}"
        self._unconfirmed: list[Notice] = []  # they are sent again on the next connection
        self._retained: Retained | None = None

    async def run(self, working: Callable[[], None]) -> None:
        """Raises Unavailable when the connection ends."""
        parts = self._parts
        try:
            async with self._connection() as client:
                await client.subscribe(f"{self._root}metrics/#")
                parts.mqtt_connected = True
                working()
                await first(_until_disconnected(client), self._publish(client))
        except aiomqtt.MqttError as error:
            why = "the connection was lost" if parts.mqtt_connected else error
            raise Unavailable(f"the MQTT broker {self._config.url} cannot be used: {why}") from error
        finally:
            parts.mqtt_connected, self._retained = False, None
            parts.published.forget()

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[aiomqtt.Client]:
        """Connects to the broker. It never disconnects cleanly, so that the broker always sends the last will."""
        node, url = self._parts.host.config, urlsplit(self._config.url)
        password, tls = await in_thread(lambda: (self._password(), self._tls() if url.scheme == "mqtts" else None))
        client = aiomqtt.Client(
            url.hostname or "",
            url.port or (8883 if tls else 1883),
            username=self._config.username,
            password=password,
            identifier=f"hacrm/{node.cluster}/{node.name}",
            will=aiomqtt.Will(self._root + self._own, OFFLINE, qos=1, retain=True),
            tls_context=tls,
            keepalive=KEEPALIVE,
            timeout=TIMEOUT,
            logger=QUIET,
            queue_type=_passing_to(self._hear),
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
        try:
            yield await client.__aenter__()
        finally:
            # aiomqtt leaves the socket open if the broker does not answer, and has no call for closing it.
            if isinstance(channel := client._client.socket(), socket.socket):
                with suppress(OSError):
                    channel.shutdown(socket.SHUT_RDWR)

    def _password(self) -> str | None:
        path = self._config.password_file
        if path is None:
            return None
        try:
            data = self._parts.host.files.read(path, LONGEST_PASSWORD)
            if data is None:
                raise Unavailable(f"mqtt.password_file {path} does not exist")
            return data.decode().rstrip("\r\n")
        except OSError as error:
            raise Unavailable(f"mqtt.password_file {path} cannot be read: {error.strerror}") from error
        except UnicodeDecodeError:
            raise Unavailable(f"mqtt.password_file {path} is not UTF-8 text") from None

    def _tls(self) -> ssl.SSLContext:
        try:
            return client_context(cafile=self._config.ca)
        except OSError as error:
            raise Unavailable(f"mqtt.ca {self._config.ca} cannot be used: {error.strerror}") from error

    def _hear(self, message: aiomqtt.Message) -> None:
        topic = message.topic.value.removeprefix(self._root)
        branch, _, name = topic.partition("/")
        if branch == "metrics":
            self._parts.published.take(name, bytes(message.payload))
        elif self._retained is not None:
            self._retained.hear(topic, bytes(message.payload))

    async def _publish(self, client: aiomqtt.Client) -> None:
        status_cache, elected = self._parts.status_cache, None
        while True:
            if elected != status_cache.elected:
                elected = status_cache.elected
                await self._take_role(client, elected=elected)
            self._unconfirmed = self._unconfirmed or self._parts.for_mqtt.take(BATCH)
            events = [("events", msgspec.json.encode(each)) for each in self._unconfirmed]
            await self._send(client, events, retain=False)
            self._unconfirmed, corrections = [], []
            if self._retained is not None and status_cache.elected:
                self._retained.want(status_cache.status())
                await self._send(client, corrections := self._retained.corrections(BATCH), retain=True)
            if BATCH not in (len(events), len(corrections)):
                await asyncio.sleep(POLL_INTERVAL)

    async def _take_role(self, client: aiomqtt.Client, *, elected: bool) -> None:
        await self._send(client, [(self._own, presence(elected=elected))], retain=True)
        topics = [f"{self._root}{branch}/#" for branch in BRANCHES]
        if elected:
            self._retained = Retained()
            await client.subscribe([(topic, 0) for topic in topics])
            await asyncio.sleep(POLL_INTERVAL)  # the broker's retained messages arrive now, and need not be sent again
        elif self._retained is not None:
            self._retained = None
            await client.unsubscribe(topics)

    async def _send(self, client: aiomqtt.Client, messages: Iterable[tuple[str, bytes]], *, retain: bool) -> None:
        await asyncio.gather(*(client.publish(self._root + topic, data, 1, retain) for topic, data in messages))


async def _until_disconnected(client: aiomqtt.Client) -> None:
    await anext(client.messages)


def _passing_to(hear: Callable[[aiomqtt.Message], None]) -> type[asyncio.Queue[aiomqtt.Message]]:
    """Returns a queue class that hands each message to `hear` at once.

    It holds nothing, so a flood can neither fill memory nor push out the newest number.
    """

    class Passing(asyncio.Queue[aiomqtt.Message]):
        def put_nowait(self, item: aiomqtt.Message) -> None:
            hear(item)

    return Passing
