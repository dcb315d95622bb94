import os

from hacore.config.model import Postgres
from halrm.agents.postgres.layout import layout_of, why_unmanageable


def cluster_in(folder, conf):
    (folder / "data/conf.d").mkdir(parents=True)
    (folder / "data/postgresql.conf").write_text(conf)
    return Postgres(data_dir=str(folder / "data"), bin_dir="/nowhere", user=str(os.geteuid()))


def test_paths_are_found_in_included_files_and_the_last_counts(tmp_path):
    how = cluster_in(tmp_path, "hba_file = '/first'\n#hba_file = '/comment'\ninclude_dir 'conf.d'\n")
    (tmp_path / "data/conf.d/a.conf").write_text(f"HBA_FILE='{tmp_path}/hba'\ninclude 'a.conf'\n")
    assert layout_of(how).hba == f"{tmp_path}/hba" and why_unmanageable(how, layout_of(how)) == ""
    (tmp_path / "data/conf.d/b.conf").write_text("data_directory = '/elsewhere'\n")
    assert "another data_directory" in why_unmanageable(how, layout_of(how))


def test_a_pipe_in_place_of_a_file_is_not_opened(tmp_path):
    how = cluster_in(tmp_path, "include 'pipe'\n")
    os.mkfifo(tmp_path / "data/pipe")
    assert layout_of(how).hba == f"{tmp_path}/data/pg_hba.conf"


def test_a_folder_of_another_user_is_named(tmp_path):
    how = Postgres(data_dir=cluster_in(tmp_path, "").data_dir, bin_dir="/nowhere", user="nobody")
    assert f"write to {tmp_path}/data as nobody" in why_unmanageable(how, layout_of(how))
