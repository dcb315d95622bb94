"""Checks text that has a fixed form, such as a unit or an address.

Each form returns the text as the model holds it, or raises Wrong.
"""

import ipaddress
import re
from urllib.parse import SplitResult, urlsplit

from hacore.config.mistakes import Wrong, show
from hacore.config.selectors import parse_selector
from hacore.config.syntax.scalars import matching

_UNIT_KINDS = ("service", "socket", "target", "mount", "automount", "swap", "path", "timer")
_HOST = re.compile(r"[A-Za-z0-9_](?:[A-Za-z0-9_.-]{0,252})")
MAC_PATTERN = r"[0-9A-Fa-f]{2}(?::[0-9A-Fa-f]{2}){5}"

interface = matching(r"[^\s/:]+", "an interface's name", 'write it like "eth0"', 15)
user = matching(r"[^\s:/-][^\s:/]*", "a user's name", 'write it like "www-data"')
domain = matching(r"[^\s/-](?:[^\x00-\x1f/]*[^\s/])?", "a domain's name", "write it as `virsh list --all` shows it")
absolute = matching(r"/[^\n]*", "an absolute path", "start it with /", 4096)
libvirt_uri = matching(r"[a-z][a-z0-9+.-]*://\S*", "a libvirt URI", 'write it like "qemu:///system"', 2048)
_mac = matching(MAC_PATTERN, "a MAC address", 'write it like "52:54:00:00:00:01"')
_unit = matching(
    r"[A-Za-z0-9:_.\\][A-Za-z0-9:_.\\-]*(?:@[A-Za-z0-9:_.@\\-]+)?", "a unit", 'write it like "nginx.service"'
)
_agent = matching(r"\w[\w.-]*:\w[\w.-]*", "an OCF agent", 'write PROVIDER:TYPE, like "heartbeat:Filesystem"')


def filled(value: str) -> str:
    if not value.strip():
        raise Wrong("the text is empty", "give it a value")
    return value


def one_line(value: str) -> str:
    if "\n" in value or "\r" in value:
        raise Wrong("the text holds a line break", "keep it on one line")
    return value


def mac(value: str) -> str:
    return _mac(value).lower()


def selector(value: str) -> str:
    parse_selector(value)
    return value


def ocf_agent(value: str) -> str:
    return _agent(value.removeprefix("ocf:") if value.count(":") == 2 else value)


def unit(value: str) -> str:
    stem, dot, kind = value.rpartition(".")
    if dot and kind in ("scope", "slice", "device"):
        raise Wrong(f"a {kind} unit cannot be started and stopped as a resource", "name a service, mount or target")
    if not dot or kind not in _UNIT_KINDS:
        from difflib import get_close_matches

        if dot and (near := get_close_matches(kind, _UNIT_KINDS, 1, 0.8)):
            fix = f"did you mean {show(f'{stem}.{near[0]}')}? If not, add .service"
            raise Wrong(f"{show(value)} ends in no kind of unit", fix)
        stem, kind = value, "service"
    if stem.endswith("@"):
        raise Wrong(f"{show(value)} is a template", f"name one instance, like {show(f'{stem}main.{kind}')}")
    return f"{_unit(stem)}.{kind}"


def address(value: str) -> str:
    try:
        parsed = ipaddress.ip_interface(value)
    except ValueError:
        raise Wrong(f"{show(value)} is not an address", 'write it like "192.0.2.10/24" or "2001:db8::10/64"') from None
    ip, network = parsed.ip, parsed.network
    if "%" in value:
        raise Wrong(f"{show(value)} names an interface", "give that as the key interface")
    if "/" not in value:
        raise Wrong(f"{show(value)} has no prefix length", f'write it like "{ip}/{24 if ip.version == 4 else 64}"')
    edge = ip.version == 4 and network.prefixlen < 31 and ip in (network.network_address, network.broadcast_address)
    if edge or ip.is_multicast or ip.is_unspecified or not network.prefixlen:
        raise Wrong(f"{show(value)} cannot be a host's address", "use a free address inside the subnet")
    return parsed.with_prefixlen


def host(value: str) -> str:
    if not _is_host(f"[{value}]" if ":" in value else value):
        raise Wrong(f"{show(value)} is not an address or a host's name", 'write it like "192.0.2.1", with no port')
    return value


def host_and_port(value: str) -> str:
    host, _, port = value.rpartition(":")
    if not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536 and _is_host(host)):
        raise Wrong(f"{show(value)} is not HOST:PORT", 'write it like "192.0.2.1:8080" or "[2001:db8::1]:8080"')
    return value


def http_url(value: str) -> str:
    _url(value, ("http", "https"), "http://127.0.0.1/health", "check it with a command that reads them from a file")
    return value


def endpoint(value: str) -> str:
    example = "https://192.0.2.1:2379"
    return _bare_url(_url(value, ("http", "https"), example, "use cert and key"), example)


def mqtt_url(value: str) -> str:
    example = "mqtt://192.0.2.9:1883"
    return _bare_url(_url(value, ("mqtt", "mqtts"), example, "use username and password_file"), example)


def domain_xml(value: str) -> str:
    xml_name(value)
    return value


def xml_name(value: str) -> str:
    """Returns the name of the domain that the XML defines."""
    from xml.etree import ElementTree

    if not value.lstrip().startswith("<"):
        raise Wrong(f"{show(value)} is not XML", "give the definition itself, as `virsh dumpxml` prints it")
    if "<!DOCTYPE" in value:
        raise Wrong("the XML has a DOCTYPE", "remove it")
    try:
        root = ElementTree.fromstring(value.strip())
    except (ElementTree.ParseError, ValueError) as error:
        raise Wrong(f"the XML is not well formed: {error}", "compare it with what `virsh dumpxml` prints") from None
    if root.tag != "domain" or not (name := root.findtext("name")):
        raise Wrong("the XML defines no domain", "give it a <domain> that holds a <name>")
    return name


def _url(value: str, schemes: tuple[str, ...], example: str, for_secrets: str) -> SplitResult:
    if re.match(r"(?:\w+://)?[^/]*@", value):
        raise Wrong("the URL holds a user or a password, which would reach the log", for_secrets)
    try:
        url = urlsplit(value)
        host = f"[{url.hostname}]" if "[" in url.netloc else url.hostname or ""
        if url.scheme in schemes and url.port != 0 and _is_host(host) and value.isprintable() and " " not in value:
            return url
    except ValueError:
        pass
    raise Wrong(f"{show(value)} is not a URL of type {' or '.join(schemes)}", f'write it like "{example}"')


def _bare_url(url: SplitResult, example: str) -> str:
    if url.path.strip("/") or url.query or url.fragment:
        raise Wrong("the URL goes on after the port", f'write it like "{example}"')
    return f"{url.scheme}://{url.netloc}"


def _is_host(host: str) -> bool:
    try:
        if host.startswith("[") and host.endswith("]"):
            ipaddress.IPv6Address(host[1:-1])
            return True
        if host.replace(".", "").isdigit():
            ipaddress.IPv4Address(host)
    except ValueError:
        return False
    return bool(_HOST.fullmatch(host))
