"""The committed config in the store: a head, a bounded history of heads, and for each its two blobs.

A blob lies under its revision, so what a failed commit leaves behind goes when that revision leaves the history.
"""

import asyncio
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple, TypeVar

import msgspec

from hacore.config.folder import is_config_file
from hacore.config.model import Config
from hacore.host.seams import Host
from hacore.records import keys
from hacore.records.cluster import ConfigHead
from hacore.records.codec import Damaged, decode, encode, newest_format
from hacore.records.store_format import put_format
from hacore.store.base import AtRevision, Delete, DeletePrefix, Guard, Put, StoreError, StoreFull, Write, get

KEPT_REVISIONS = 50
CHUNK_BYTES = 300_000

_CHUNKS_AT_ONCE = 2
_MAX_UNPACKED = 256 * 2**20
_ATTEMPTS = 3

T = TypeVar("T")


class Packed(NamedTuple):
    """A config's files and its checked form, each compressed and cut into chunks that fit in a commit."""

    files: list[bytes]
    config: list[bytes]


class NewFormat(NamedTuple):
    """A config that needs a newer format raises the store's in the same commit."""

    number: int
    over: int  # The format's key must still be at this store revision.


def digest_of_files(texts: Mapping[str, str]) -> str:
    return sha256(msgspec.json.encode(dict(texts), order="sorted")).hexdigest()


def pack(texts: Mapping[str, str], config: Config, format_number: int = 1) -> Packed:
    return Packed(_chunks(dict(texts), format_number), _chunks(config, format_number))


def blob_name(revision: int, unique: str) -> str:
    return f"{keys.numbered('', revision)}/{unique}"


async def read_head(host: Host) -> ConfigHead | None:
    """Returns the committed head, if any. Like the loaders below, it raises StoreError or Damaged."""
    entry = await get(host.store, keys.CONFIG)
    return None if entry is None else decode(entry.value, ConfigHead)


async def load_config(host: Host, head: ConfigHead) -> Config:
    return await _load(host, head, "config", head.config_chunks, lambda data: _unpack_config(data, newest_format()))


async def load_files(host: Host, head: ConfigHead) -> dict[str, str]:
    """Returns each file's text by its relative name. No name leads out of the config's folder."""
    texts = await _load(host, head, "files", head.file_chunks, lambda data: _unpack(data, dict[str, str]))
    if not all(map(is_config_file, texts)):
        raise Damaged(f"revision {head.revision} of the config names a file that is not a config file")
    if digest_of_files(texts) != head.digest:
        raise Damaged(f"the files of revision {head.revision} of the config do not match their digest")
    return texts


async def history(host: Host) -> list[ConfigHead]:
    """Returns the heads of the revisions that are kept and can be read, oldest first."""
    heads = []
    for _, entry in sorted((await host.store.read(keys.HISTORY)).entries.items()):
        with suppress(Damaged):
            heads.append(decode(entry.value, ConfigHead))
    return heads


async def commit(host: Host, head: ConfigHead, packed: Packed, over: int, new_format: NewFormat | None = None) -> bool:
    """Makes `head` the config, if the head's key is still at the store revision `over`.

    Returns False if another host committed first, or if the format was to be raised and a node has enrolled since.
    """
    puts = [
        Put(f"{_prefix(head, part)}{number:06d}", chunk)
        for part, chunks in (("files", packed.files), ("config", packed.config))
        for number, chunk in enumerate(chunks)
    ]
    guards: list[Guard] = [AtRevision(keys.CONFIG, over)]
    while len(puts) > _CHUNKS_AT_ONCE:
        if not await _send(host, guards, [*puts[:_CHUNKS_AT_ONCE]]):
            return await _give_up(host, head)
        del puts[:_CHUNKS_AT_ONCE]
    history_key, value = keys.numbered(keys.HISTORY, head.revision), host.format.encode(head)
    writes = [*puts, Put(keys.CONFIG, value), Put(history_key, value), *_expiry(head.revision - KEPT_REVISIONS)]
    if new_format:
        guards.append(AtRevision(keys.FORMAT, new_format.over))
        writes.append(put_format(new_format.number))
    try:
        if await _send(host, guards, writes):
            return True
        # The guard also fails when an attempt whose reply was lost took effect.
        winner = await get(host.store, history_key)
    except StoreFull:
        raise
    except StoreError as error:
        raise StoreError(f"{error}; the change may still take effect, so look at `hactl config history`") from error
    return (winner is not None and winner.value == value) or await _give_up(host, head)


async def _send(host: Host, guards: list[Guard], writes: list[Write]) -> bool:
    """Commits with retries. The guard makes a retry safe, however late an earlier attempt lands."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return await host.store.commit(guards, writes) is not None
        except StoreFull:
            raise
        except StoreError:
            await asyncio.sleep(0.5)
    return await host.store.commit(guards, writes) is not None


async def _give_up(host: Host, head: ConfigHead) -> bool:
    if head.file_chunks + head.config_chunks > _CHUNKS_AT_ONCE:
        with suppress(StoreError):
            await host.store.commit([], [DeletePrefix(f"{keys.BLOBS}{head.blob}/")])
    return False


def _expiry(revision: int) -> list[Write]:
    if revision < 1:
        return []
    return [Delete(keys.numbered(keys.HISTORY, revision)), DeletePrefix(keys.BLOBS + blob_name(revision, ""))]


def _prefix(head: ConfigHead, part: str) -> str:
    return f"{keys.BLOBS}{head.blob}/{part}/"


def _chunks(record: object, format_number: int) -> list[bytes]:
    data = zlib.compress(encode(record, format_number))
    return [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]


async def _load(host: Host, head: ConfigHead, part: str, count: int, unpack: Callable[[bytes], T]) -> T:
    entries = (await host.store.read(_prefix(head, part))).entries
    if len(entries) != count:
        raise Damaged(f"revision {head.revision} of the config has {len(entries)} of its {count} chunks")
    return await host.machine.offload(lambda: unpack(b"".join(entries[key].value for key in sorted(entries))))


@lru_cache(maxsize=1)
def _unpack_config(data: bytes, readable_format: int) -> Config:
    """A config is never changed in place, so all the daemons of one version in a simulation can share it."""
    return _unpack(data, Config)


def _unpack(data: bytes, kind: type[T]) -> T:
    unpacker = zlib.decompressobj()
    try:
        value = unpacker.decompress(data, _MAX_UNPACKED)
    except zlib.error as error:
        raise Damaged(f"the stored config cannot be unpacked: {error}") from error
    if not unpacker.eof:
        raise Damaged("the stored config is cut short")
    return decode(value, kind)
