import pytest

from hacore.records.nodes import Use
from halrm.agents.vm_xml import size_of


@pytest.mark.parametrize(
    ("inside", "size"),
    [
        ("<memory>2048</memory>", Use(1, 2 << 20)),
        ('<memory unit="GiB">4</memory><vcpu>8</vcpu>', Use(8, 4 << 30)),
        ('<memory unit="G">4</memory><vcpu current="2">8</vcpu>', Use(2, 4 << 30)),
        ('<memory unit="MB">5</memory>', Use(1, 5_000_000)),
        ('<memory unit="bytes">512</memory>', Use(1, 512)),
        ("<vcpu>3</vcpu>", Use(3, 0)),
    ],
)
def test_a_definition_gives_its_size(inside, size):
    assert size_of(f"<domain><name>a</name>{inside}</domain>") == size
