"""The checksummed files that are carried between hosts."""

from hactl.setup import bundle

RELEASED = (
    '{"hacrm_bundle":1,"sha256":"b69441de62f76aff319c2d79909ff3ce3a58c4f1637daf426afb5da8781dae23","content":'
    '{"cluster":"c","seat":{"name":"n1","address":"10.0.0.1","role":"member"},"endpoints":[],"credentials":{}}}\n'
)


def test_a_bundle_of_the_released_version_opens_and_is_written_the_same(tmp_path):
    old, new = tmp_path / "old.bundle", tmp_path / "new.bundle"
    old.write_text(RELEASED)
    loaded = bundle.load(old)
    assert (loaded.cluster, loaded.entry.name) == ("c", "n1")
    bundle.save(loaded, new)
    assert new.read_text() == RELEASED
