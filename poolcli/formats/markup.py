"""XML that comes from users' files, and XML that holds their text."""

import re
from collections.abc import Callable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ..base.errors import PoolError

DEEPEST = 64
_ILLEGAL = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class _GuardedBuilder(ElementTree.TreeBuilder):
    def __init__(self, rename: Callable[[str], str]) -> None:
        super().__init__()
        self._rename = rename
        self.depth = 0

    def doctype(self, *_: object) -> None:
        raise _has_doctype()

    def start(self, tag: str, attributes: dict[str, str]) -> Element:
        self.depth += 1
        if self.depth > DEEPEST:
            raise PoolError(f"the XML is nested more than {DEEPEST} deep")
        return super().start(self._rename(tag), attributes)

    def end(self, tag: str) -> Element:
        self.depth -= 1
        return super().end(self._rename(tag))


def _has_doctype() -> PoolError:
    return PoolError("the XML has a DOCTYPE, and entities are never expanded", "remove the declaration")


def require_no_entities(text: str) -> None:
    if "<!DOCTYPE" in text or "<!ENTITY" in text:
        raise _has_doctype()


def _plain(tag: str) -> str:
    return tag.rpartition("}")[2].lower()


def parse(source: str | bytes, rename: Callable[[str], str] = _plain) -> Element:
    """The root. By default, tags are in lower case and have no namespace. Bytes declare their own encoding."""
    if isinstance(source, str):
        require_no_entities(source)
        source = re.sub(r"^\s*<\?xml[^>]*>", "", _ILLEGAL.sub("", source))
    try:
        return ElementTree.fromstring(source, ElementTree.XMLParser(target=_GuardedBuilder(rename)))
    except PoolError:
        raise
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise PoolError(f"the XML is damaged or cut short: {error}") from None


def child(parent: Element, tag: str, text: object = None, /, **attributes: object) -> Element:
    """Add an element. Attributes that are None are left out."""
    element = ElementTree.SubElement(parent, tag, {k: str(v) for k, v in attributes.items() if v is not None})
    element.text = None if text is None else str(text)
    return element


def to_text(root: Element) -> str:
    """ASCII, with other characters as references, and without those that XML forbids."""
    text = _ILLEGAL.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    return text.encode("ascii", "xmlcharrefreplace").decode()
