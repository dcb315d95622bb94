"""A failover while 200 pages are open on the manager's host, and one client never reads."""

import asyncio
import ssl
import sys
import tomllib
from pathlib import Path

from tests.bench import trials
from tests.lab.host import wait_until

PAGES = 200
PORT = 8470
OPEN = "all are open"


def host_dies(cluster):
    start = cluster.start

    def start_with_pages(names):
        start(names)
        host = cluster.coordinator()
        with open(host.etc / "node.toml", "a") as file:
            file.write(f'\n[api]\nlisten = "{host.address}:{PORT}"\n')
        token = host.folder / "token"
        token.write_text(host.run("hactl", "token", "create", "pages", "--role=viewer", check=True).stdout)
        host.services["hacrm-api"] = ["hacrm-api"]
        host.services["pages"] = [sys.executable, "-m", __name__, str(host.etc / "node.toml"), str(token)]
        host.start("hacrm-api")
        wait_until(lambda: "Serving on" in (host.folder / "hacrm-api.log").read_text(), "hacrm-api")
        host.start("pages")
        wait_until(lambda: OPEN in (host.folder / "pages.log").read_text(), "the pages")
        hosts.append(host)

    hosts, cluster.start = [], start_with_pages
    samples = trials.host_dies(cluster)
    assert (hosts[0].folder / "pages.log").read_text() == f"{OPEN}\n", "a page was lost"
    return samples


async def browse(config, token):
    address, context = config["api"]["listen"].split(":")[0], ssl.create_default_context(cafile=config["store"]["ca"])

    async def ask(path, times=1):
        reader, writer = await asyncio.open_connection(address, PORT, ssl=context)
        writer.write(
            f"GET {path} HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {token}\r\n\r\n".encode() * times
        )
        return reader, writer

    async def read(reader):
        while await reader.read(2**16):
            pass
        sys.exit("a page was closed")

    async def never_read():
        """It asks for more than any buffer holds, and comes back whenever it is closed."""
        while True:
            _, writer = await ask("/v1/events", 5000)
            await asyncio.sleep(25)
            writer.transport.abort()

    pages = [await ask("/v1/live") for _ in range(PAGES)]
    for reader, _ in pages:
        assert b" 200 " in await reader.readline()
    print(OPEN, flush=True)
    await asyncio.gather(never_read(), *(read(reader) for reader, _ in pages))


if __name__ == "__main__":
    asyncio.run(browse(tomllib.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]).read_text().strip()))
