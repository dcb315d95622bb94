from hacore.host.files import DiskFiles
from halrm.agents.systemd.drop_ins import put_drop_in


def test_a_drop_in_is_written_once_and_with_a_mode_that_systemd_does_not_warn_of(tmp_path):
    path = tmp_path / "web.service.d/50-hacrm.conf"
    assert [put_drop_in(DiskFiles(), str(path), text) for text in (b"one", b"one", b"two")] == [True, False, True]
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"two", 0o644)
