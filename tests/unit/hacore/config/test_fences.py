import pytest

from hacore.config.mistakes import InvalidConfig
from hacore.config.reader import parse
from hacore.records.codec import decode, encode, format_of

A, B = 'agent = "fence_apc"\nparams.ip = "a"', 'agent = "fence_apc"\nparams.ip = "b"'


def read(*tables):
    return parse({"cluster.toml": "".join(f"[[nodes.n.fence]]\n{each}\n" for each in tables)})


def test_a_list_needs_new_daemons_even_without_a_level():
    checked = read(A, B)
    assert [(each.level, each.place) for each in checked.config.nodes["n"].devices] == [(1, 0), (1, 1)]
    assert checked.needs[4] == "nodes.n.fence[0]"
    stored = encode(checked.config)
    assert format_of(stored) == 2 and decode(stored, type(checked.config)) == checked.config


def test_a_single_table_is_stored_as_the_first_release_stored_it():
    checked = parse({"cluster.toml": f"[nodes.n.fence]\n{A}"})
    assert 4 not in checked.needs
    stored = b'{"format":1,"data":{"nodes":{"n":{"fence":{"agent":"fence_apc","params":{"ip":"a"}}}}}}'
    assert encode(checked.config, editable=True) == stored
    assert 4 in parse({"cluster.toml": f"[nodes.n.fence]\n{A}\nlevel = 2"}).needs


@pytest.mark.parametrize(
    ("second", "said"),
    [
        (A, ":4: nodes.n.fence[1]: this is the same device as fence[0]"),
        (A + "\nlevel = 2", ":4: nodes.n.fence[1]: this is the same device as fence[0]"),
        (B + '\naction = "off"', ':7: nodes.n.fence[1].action: this is "off", but that of fence[0] is "reboot"'),
        (B + "\nlevel = 0", ":7: nodes.n.fence[1].level: "),
        (B + '\nparams.password = "x"', ":7: nodes.n.fence[1].params.password: a secret here"),
        ('agent = "fence_scsi"', ":5: nodes.n.fence[1].agent: fence_scsi only cuts"),
        ("level = 2", ":4: nodes.n.fence[1].agent: is missing"),
    ],
)
def test_a_mistake_names_its_device(second, said):
    with pytest.raises(InvalidConfig) as error:
        read(A, second)
    (mistake,) = error.value.mistakes
    assert said in str(mistake)


@pytest.mark.parametrize(("value", "said"), [("[]", "the list is empty"), ('["fence_apc"]', "is not a table")])
def test_a_list_must_hold_tables(value, said):
    with pytest.raises(InvalidConfig, match=said):
        parse({"cluster.toml": f"nodes.n.fence = {value}"})
