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


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


@pytest.mark.parametrize("restarted", [False, True])
def test_what_another_process_writes_to_a_record_is_read_and_kept(tmp_path, restarted):
    ending = str(tmp_path / "agents/ending/web")
    files = RecordFiles(DiskFiles(), str(tmp_path))
    files.write(ending, b"")
    append(ending, b"running\n")
    assert files.read(ending) == b"running\n"
    append(ending, b"1\n")
    if restarted:
        files = RecordFiles(DiskFiles(), str(tmp_path))
    assert files.read(ending) == b"running\n1\n"
    shutil.rmtree(tmp_path / "agents")
    assert RecordFiles(DiskFiles(), str(tmp_path)).read(ending) == b"running\n1\n"


def test_a_record_is_never_put_back_empty(tmp_path):
    ending = str(tmp_path / "agents/ending/web")
    files = RecordFiles(DiskFiles(), str(tmp_path))
    files.write(ending, b"running\n0\n")
    files.write(ending, b"")
    append(ending, b"running\n")
    shutil.rmtree(tmp_path / "agents")
    for each in (files, RecordFiles(DiskFiles(), str(tmp_path))):
        assert (each.restore(), each.read(ending)) == ([], None)


def test_a_lost_spare_does_not_replace_a_record_that_another_process_has_open(tmp_path):
    ending = str(tmp_path / "agents/ending/web")
    files = RecordFiles(DiskFiles(), str(tmp_path))
    files.write(ending, b"running\n")
    with open(ending, "ab") as held:
        shutil.rmtree(tmp_path / "halrm")
        assert (files.restore(), files.restore()) == (["the record ending/web"], [])
        held.write(b"1\n")
    assert files.read(ending) == b"running\n1\n"


@pytest.mark.parametrize("restarted", [False, True])
def test_a_record_that_the_operator_has_emptied_stays_empty(tmp_path, restarted):
    mark = tmp_path / "agents/unclean/web.service"
    files = RecordFiles(DiskFiles(), str(tmp_path))
    files.write(str(mark), b"this boot")
    mark.write_bytes(b"")
    if restarted:
        files = RecordFiles(DiskFiles(), str(tmp_path))
    assert (files.restore(), files.read(str(mark))) == ([], b"")
