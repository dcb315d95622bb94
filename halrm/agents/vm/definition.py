"""What we read from a domain's definition, and the stamp and the token that we put in it."""

import platform
from typing import NamedTuple
from xml.dom import minidom
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

from hacore.local.stamps import Stamp
from hacore.records.nodes import Use
from halrm.seams import AgentError

NAMESPACE = "urn:hacrm:stamp:1"
# The token is kept apart from the stamp, which is written anew when a guest is adopted.
TOKEN_NAMESPACE = "urn:hacrm:token:1"
TOKEN_FILE = "opt/hacrm/HA_TOKEN"

_FW_CFG_ARCHITECTURES = ("x86_64", "i686", "aarch64")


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
    """Returns the guest's cores and memory, as libvirt reads them.

    Memory is in KiB unless a unit is given, and of the units only `KB`, `MB` and so on are decimal.
    """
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
    document = minidom.parseString(xml)  # Unlike ElementTree, minidom keeps prefixes as they were written.
    element = _new_metadata(document, NAMESPACE, "hacrm", "stamp")
    element.setAttribute("cluster", stamp.cluster)
    element.setAttribute("owner", stamp.owner)
    return document.toxml()


def with_token(xml: str, token: int, *, fw_cfg: bool) -> str:
    """The host reads the token in the metadata. The guest reads it from QEMU's fw_cfg device, if it has one."""
    document = minidom.parseString(xml)
    root = document.documentElement
    assert root is not None
    _new_metadata(document, TOKEN_NAMESPACE, "hacrm-token", "token").appendChild(document.createTextNode(str(token)))
    tables = [each for each in _children(root, "sysinfo") if each.getAttribute("type") == "fwcfg"]
    for table in tables:  # A definition that was dumped from a running guest holds an old token.
        for old in _children(table, "entry"):
            if old.getAttribute("name") == TOKEN_FILE:
                table.removeChild(old)
    if fw_cfg and _has_fw_cfg(xml):
        table = tables[0] if tables else root.appendChild(document.createElement("sysinfo"))
        table.setAttribute("type", "fwcfg")
        entry = table.appendChild(document.createElement("entry"))
        entry.setAttribute("name", TOKEN_FILE)
        entry.appendChild(document.createTextNode(str(token)))
    return document.toxml()


def _has_fw_cfg(xml: str) -> bool:
    root = ElementTree.fromstring(xml)
    system = root.find("os/type[@arch]")
    architecture = platform.machine() if system is None else system.get("arch")
    return root.get("type") in ("kvm", "qemu") and architecture in _FW_CFG_ARCHITECTURES


def _new_metadata(document: minidom.Document, namespace: str, prefix: str, name: str) -> minidom.Element:
    """Adds an empty element to `<metadata>`, in place of any earlier one, and returns it."""
    for old in document.getElementsByTagNameNS(namespace, name):
        if old.parentNode:
            old.parentNode.removeChild(old)
    root = document.documentElement
    assert root is not None
    held = _children(root, "metadata")
    metadata = held[0] if held else root.appendChild(document.createElement("metadata"))
    element = metadata.appendChild(document.createElement(f"{prefix}:{name}"))
    element.setAttribute(f"xmlns:{prefix}", namespace)
    return element


def _children(parent: minidom.Element, tag: str) -> list[minidom.Element]:
    return [each for each in parent.getElementsByTagName(tag) if each.parentNode is parent]
