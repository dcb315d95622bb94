"""Warns of what a guest with `xml` would lose, because no host keeps its definition."""

from xml.etree import ElementTree

from hacore.config.mistakes import Findings, Path


def check_transient(xml: str, path: Path, found: Findings) -> None:
    """`xml` must be well formed."""
    root = ElementTree.fromstring(xml.strip())
    for backend in root.iterfind("devices/tpm/backend[@type='emulator']"):
        fixes = []
        if backend.get("persistent_state") != "yes":
            fixes.append("add persistent_state='yes' to the TPM's <backend>")
        if not root.findtext("uuid", "").strip() and backend.find("source") is None:
            fixes.append("give the domain a <uuid>")  # libvirt files the state under it, and would make up a new one.
        if fixes:
            message = "the guest's TPM would be empty after every stop, and the keys in it lost"
            found.warn(path, message, f"{', '.join(fixes)}, and share /var/lib/libvirt/swtpm between the hosts")
    if _has_uefi_variables(root) and not _names_their_place(root):
        message = "the guest's UEFI variables, such as its boot entries, would stay behind in a failover"
        found.warn(path, message, "add <nvram>PATH</nvram> to <os>, with a file on shared storage")


def _has_uefi_variables(root: ElementTree.Element) -> bool:
    uefi = root.find("os[@firmware='efi']") is not None or root.find("os/loader[@type='pflash']") is not None
    # A loader that can be written to holds the variables itself.
    without = ("os/loader[@stateless='yes']", "os/loader[@readonly='no']", "os/loader[@type='rom']")
    return uefi and all(root.find(each) is None for each in without)


def _names_their_place(root: ElementTree.Element) -> bool:
    return bool(root.findtext("os/nvram", "").strip()) or root.find("os/nvram/source") is not None
