"""A resource's record has sections in the code, and is stored flat, as the first release wrote it."""

import json

import msgspec

from hacore.records.codec import decode, encode
from hacore.records.resources import ResourceRecord

FLAT = {
    "uid": "u",
    "wish": {"state": "stopped", "state_revision": 2},
    "forgotten": True,
    "state": "error",
    "node": "a",
    "reason": "shown",
    "pending": True,
    "target": "b",
    "why": "placed",
    "asked": "b",
    "offline": True,
    "move_failure": "refused",
    "last": "a",
    "home": "c",
    "displaced": True,
    "lost": True,
    "held": {"node": "c", "until": 9.0},
    "backoff": {"count": 2, "until": 8.0},
    "halt": "it failed",
    "probed": "old",
    "probing": "new",
    "round": 3,
    "restarts": [1.0],
    "failures": [{"node": "a", "time": 2.0, "detail": "exit 1"}],
    "counted": [7, 1],
    "definition": "digest",
    "given_up": True,
}


def test_every_released_field_is_read_and_written_again():
    record = decode(json.dumps({"format": 1, "data": FLAT}).encode(), ResourceRecord)
    assert (record.placement.recovering, record.stop.due, record.failures.nodes[0].node) == (True, True, "a")
    assert json.loads(encode(record, 1))["data"] == FLAT


def test_no_two_sections_store_a_field_under_one_name():
    sections = [each.type for each in msgspec.structs.fields(ResourceRecord)]
    names = [field.encode_name for section in sections for field in msgspec.structs.fields(section)]
    assert len(names) == len(set(names))
