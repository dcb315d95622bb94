import os

import pytest

from hacore.host.files import DiskFiles
from hacore.store.base import Put
from hacore.store.sqlite import SqliteStore

files = DiskFiles()


def test_write_read_list_and_remove(tmp_path):
    folder = tmp_path / "a/b"
    assert (files.names(str(folder)), files.read(str(folder / "x"))) == ([], None)
    files.write(str(folder / "y"), b"second", durable=True)
    files.write(str(folder / "x"), b"first")
    (folder / "sub").mkdir()
    assert files.names(str(folder)) == ["x", "y"]
    assert (files.read(str(folder / "x")), files.read(str(folder / "y"), 3)) == (b"first", b"sec")
    files.remove(str(folder / "x"))
    files.remove(str(folder / "x"))
    assert sorted(os.listdir(folder)) == ["sub", "y"]


def test_a_file_keeps_its_mode_and_a_link_stays_a_link(tmp_path):
    (tmp_path / "real").touch(0o640)
    (tmp_path / "link").symlink_to("real")
    files.write(str(tmp_path / "link"), b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o640


def test_a_link_to_nowhere_gets_its_file_and_folder(tmp_path):
    (tmp_path / "link").symlink_to("folder/real")
    files.write(str(tmp_path / "link"), b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "folder/real").read_bytes() == b"new"


def test_a_short_write_is_completed(tmp_path, monkeypatch):
    write = os.write
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", lambda fd, data: write(fd, data[:2]))
        files.write(str(tmp_path / "x"), b"whole")
    assert (tmp_path / "x").read_bytes() == b"whole"


def test_no_file_is_left_open_to_other_users(tmp_path):
    (tmp_path / "old").touch()
    (tmp_path / "old").chmod(0o644)
    for name in ("old", "new"):
        files.write(str(tmp_path / name), b"secret")
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


async def test_the_sqlite_store_is_private(tmp_path):
    store = SqliteStore(str(tmp_path / "store.db"), "default")
    await store.commit([], [Put("key", b"secret")])
    modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir() if file.is_file()}
    await store.close()
    assert modes == dict.fromkeys(["store.db", "store.db-wal", "store.db-shm"], 0o600)


def test_a_failed_write_names_the_file_and_leaves_nothing(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError, match=r"/folder'$"):
        files.write(str(tmp_path / "folder"), b"x")
    assert os.listdir(tmp_path) == ["folder"]


def test_a_named_pipe_is_an_error_and_not_a_hang(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="Not a regular file"):
        files.read(str(tmp_path / "pipe"))
