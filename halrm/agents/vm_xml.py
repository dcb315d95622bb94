"""What we read from a domain's definition, and the stamp that we put in it."""

from typing import NamedTuple
from xml.dom import minidom
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

from hacore.records.nodes import Use
from hacore.stamps import Stamp
from halrm.seams import AgentError

NAMESPACE = "urn:hacrm:stamp:1"


class Definition(NamedTuple):
    name: str
    uuid: str
    stamp: Stamp | None


def read_definition(xml: str) -> Definition:
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError as error:
        raise AgentError(f"its xml is not well formed: {error}") from error
    found = root.find(f"metadata/{{{NAMESPACE}}}stamp")
    stamp = None if found is None else Stamp(found.get("cluster", ""), found.get("owner", ""))
    return Definition(root.findtext("name", "").strip(), root.findtext("uuid", "").strip().lower(), stamp)


def size_of(xml: str) -> Use:
    """As libvirt reads it: KiB unless a unit is given, and of the units only `KB`, `MB` and so on are decimal."""
    root = ElementTree.fromstring(xml)
    vcpu, memory = root.find("vcpu"), root.find("memory")
    cores = 1.0 if vcpu is None else float(vcpu.get("current") or vcpu.text or 1)
    if memory is None:
        return Use(cores)
    unit = memory.get("unit", "KiB").lower()
    base = 1000 if len(unit) == 2 and unit.endswith("b") else 1024
    return Use(cores, int(memory.text or 0) * base ** "bkmgtpe".index(unit[0]))


def stamp_element(stamp: Stamp) -> str:
    return f"<stamp cluster={quoteattr(stamp.cluster)} owner={quoteattr(stamp.owner)}/>"


def stamped(xml: str, stamp: Stamp) -> str:
    document = minidom.parseString(xml)  # unlike ElementTree, it keeps prefixes as they were written
    for old in document.getElementsByTagNameNS(NAMESPACE, "stamp"):
        if old.parentNode:
            old.parentNode.removeChild(old)
    root = document.documentElement
    assert root is not None
    held = [each for each in root.getElementsByTagName("metadata") if each.parentNode is root]
    metadata = held[0] if held else root.appendChild(document.createElement("metadata"))
    element = metadata.appendChild(document.createElement("hacrm:stamp"))
    for key, value in (("xmlns:hacrm", NAMESPACE), ("cluster", stamp.cluster), ("owner", stamp.owner)):
        element.setAttribute(key, value)
    return document.toxml()
