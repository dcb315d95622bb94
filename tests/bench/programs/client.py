"""Asks an address every 5 ms, until another host answers. Prints the longest time between two answers.

It makes the file that its second argument names once it has had the first answer.
"""

import socket
import sys
import time
from pathlib import Path

address, ready = sys.argv[1:]
first, last, longest, give_up = None, None, 0.0, time.monotonic() + 120
while time.monotonic() < give_up:
    try:
        with socket.create_connection((address, 80), timeout=0.05) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            name = connection.makefile("rb").read().partition(b"\r\n\r\n")[2]
    except OSError:
        name = b""
    if name:
        now = time.monotonic()
        longest, last = max(longest, now - (last or now)), now
        if first is None:
            first = name
            Path(ready).touch()
        elif name != first:
            print(longest)
            sys.exit()
    time.sleep(0.005)
sys.exit("no other host has answered")
