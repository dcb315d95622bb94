"""A client of the lab's services, which runs in the harness."""

from contextlib import closing
from http.client import HTTPConnection, HTTPException


def fetch(address, port=80):
    """Returns the body of a good answer. It gives up soon and returns None, so that its caller can try afresh."""
    try:
        with closing(HTTPConnection(address, port, timeout=0.25)) as connection:
            connection.request("GET", "/")
            answer = connection.getresponse()
            return answer.read().decode() if answer.status == 200 else None
    except (OSError, HTTPException):
        return None
