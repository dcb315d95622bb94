import shutil

import pytest

from hacore.host.files import DiskFiles
from halrm.run_dir.record_files import RecordFiles


@pytest.mark.parametrize("restarted", [False, True])
def test_a_deleted_record_is_still_read_and_is_put_back(tmp_path, restarted):
    job, over = tmp_path / "agents/job/web", tmp_path / "agents/job/over"
    files = RecordFiles(DiskFiles(), str(tmp_path))
    files.write(str(job), b"a start")
    files.write(str(over), b"a monitor")
    files.remove(str(over))
    shutil.rmtree(tmp_path / "agents")
    if restarted:
        files = RecordFiles(DiskFiles(), str(tmp_path))
    assert (files.names(str(job.parent)), files.read(str(job)), files.read(str(over))) == (["web"], b"a start", None)
    assert (files.restore(), files.restore()) == (["the record job/web"], [])
    assert job.read_bytes() == b"a start"


def test_a_record_of_an_earlier_version_is_kept_once_it_has_been_read(tmp_path):
    record = str(tmp_path / "agents/process/web")
    DiskFiles().write(record, b"started")
    RecordFiles(DiskFiles(), str(tmp_path)).read(record)
    shutil.rmtree(tmp_path / "agents")
    assert RecordFiles(DiskFiles(), str(tmp_path)).read(record) == b"started"
