"""Parses the XML, within limits, and follows its `id-ref` attributes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from xml.parsers import expat

from hacore.config.mistakes import show
from hacore.config.quantities import format_size

MAX_BYTES = 64 * 2**20
MAX_ELEMENTS = 500_000
MAX_DEPTH = 64

_SAVE_IT = "Save the CIB with `cibadmin -Q > cib.xml` or `pcs cluster cib > cib.xml`."
_HISTORY = "lrm"  # This holds the results of past actions, which can be most of a file.
_CUT_SHORT = (
    expat.errors.XML_ERROR_NO_ELEMENTS,
    expat.errors.XML_ERROR_UNCLOSED_TOKEN,
    expat.errors.XML_ERROR_PARTIAL_CHAR,
)


class Unusable(Exception):
    """The file cannot be imported at all."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


@dataclass(eq=False, slots=True)
class Element:
    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    line: int = 0
    children: list["Element"] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.attributes.get("id") or f"<{self.tag}> at line {self.line}"

    def get(self, name: str, default: str = "") -> str:
        return self.attributes.get(name, default)

    def all(self, *path: str) -> list["Element"]:
        """Returns the children with the first tag, or their children with the second, and so on."""
        found = [self]
        for tag in path:
            found = [child for each in found for child in each.children if child.tag == tag]
        return found


def read_document(data: bytes) -> Element:
    """Returns the `cib` element. Raises Unusable."""
    if len(data) > MAX_BYTES:
        message = f"This is larger than the limit of {format_size(MAX_BYTES)}"
        raise Unusable(f"{message}. Leave the status out, with `cibadmin -Q --scope configuration`.")
    root = _parse(data)
    cib = Element("cib", {}, root.line, [root]) if root.tag == "configuration" else root
    if cib.tag != "cib" or not cib.all("configuration"):
        raise Unusable(f"This is XML, but not a CIB: it has no <configuration> in <cib>. {_SAVE_IT}", root.line)
    _follow_references(cib)
    return cib


def _parse(data: bytes) -> Element:
    parser, top = expat.ParserCreate(), Element("")
    path, count = [top], 0

    def begin(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        element = Element(tag, attributes, parser.CurrentLineNumber)
        if tag == _HISTORY or path[-1].tag == _HISTORY:
            element.tag = _HISTORY
        else:
            count += 1
            path[-1].children.append(element)
        path.append(element)
        _check_limits(element, count, len(path) - 1)

    def refuse_doctype(*_: object) -> None:
        message = "This has a DOCTYPE, which no CIB has, and entities are not expanded."
        raise Unusable(f"{message} {_SAVE_IT}", parser.CurrentLineNumber)

    parser.StartElementHandler, parser.EndElementHandler = begin, lambda _: path.pop()
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        why = expat.errors.messages[error.code]
        if not top.children:
            raise Unusable(f"This is {'not XML, so it is no CIB' if data.strip() else 'empty'}. {_SAVE_IT}") from None
        wrong = "is cut short" if why in _CUT_SHORT else f"is not well formed: {why}"
        raise Unusable(f"The XML {wrong}. {_SAVE_IT}", error.lineno) from None
    except (LookupError, ValueError):
        raise Unusable(f"The XML names an encoding that cannot be read. {_SAVE_IT}", 1) from None
    return top.children[0] if top.children else top


def _check_limits(element: Element, count: int, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Unusable(f"Elements are nested deeper than the limit of {MAX_DEPTH}. Flatten this rule.", element.line)
    if count > MAX_ELEMENTS:
        raise Unusable(f"This has more than the limit of {MAX_ELEMENTS:,} elements. Import it in parts.", element.line)


def _walk(root: Element) -> Iterator[Element]:
    """A reference counts each time that it is used, so that the limits also end a loop of references."""
    waiting, count = [(root, 1)], 0
    while waiting:
        element, depth = waiting.pop()
        _check_limits(element, count := count + 1, depth)
        yield element
        waiting += [(child, depth + 1) for child in reversed(element.children)]


def _follow_references(root: Element) -> None:
    defined = {(each.tag, each.get("id")): each for each in _walk(root) if "id-ref" not in each.attributes}
    for element in _walk(root):
        for place, child in enumerate(element.children):
            if (reference := child.attributes.get("id-ref")) is None:
                continue
            if (target := defined.get((child.tag, reference))) is None:
                message = f"This refers to {show(reference)}, which is no <{child.tag}> of this file."
                raise Unusable(f"{message} {_SAVE_IT}", child.line)
            renamed = {"name": child.get("name")} if child.get("name") else None
            element.children[place] = replace(target, attributes=target.attributes | renamed) if renamed else target
