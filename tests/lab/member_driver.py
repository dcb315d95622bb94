"""Lets a test call the real EtcdMember of a lab host. The program runs there, and answers lines of JSON."""

import asyncio
import json
import os
import subprocess
import sys

import msgspec

from hacrm.two_hosts.seams import MemberError


class MemberDriver:
    """Has the methods of `Member`, without `await`. Results come back as JSON's types."""

    def __init__(self, host):
        command = host.entered("env", f"--chdir={os.getcwd()}", sys.executable, "-m", __name__)
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __getattr__(self, method):
        def call(*arguments):
            print(json.dumps([method, *arguments]), file=self._process.stdin, flush=True)
            answer = json.loads(self._process.stdout.readline())
            if "error" in answer:
                raise MemberError(answer["error"])
            return answer["result"]

        return call


async def _serve():
    import tomllib

    from hacore.config.node import NodeConfig
    from hacore.host.real import open_host
    from hacrm.two_hosts.member import EtcdMember

    with open(os.environ["HACRM_CONFIG"], "rb") as file:
        config = msgspec.convert(tomllib.load(file), NodeConfig)
    async with open_host(config, "hacrm", print) as host:
        member = EtcdMember(host)
        while line := await host.machine.offload(sys.stdin.readline):
            method, *arguments = json.loads(line)
            try:
                answer = {"result": await getattr(member, method)(*arguments)}
            except MemberError as error:
                answer = {"error": str(error)}
            print(msgspec.json.encode(answer).decode(), flush=True)


if __name__ == "__main__":
    asyncio.run(_serve())
