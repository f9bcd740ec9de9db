"""OME has only the axes Z, T and C. Its Modulo annotation lets one of them count another too, such as positions."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

from .. import markup

NAMESPACE = "openmicroscopy.org/omero/dimension/modulo"
_SCHEMA = "http://www.openmicroscopy.org/Schemas/Additions/2011-09"
_TYPES = {"A": "angle", "P": "phase", "R": "tile", "E": "lambda"}  # By tifffile's letters.


def hosts(lead: str) -> dict[str, str] | None:
    """For each further axis of the pages, the axis of OME that holds it. None if OME cannot hold these axes.

    That is an axis which the array lacks, or else the one just before it.
    """
    chosen: dict[str, str] = {}
    for place, letter in enumerate(lead):
        if letter in "TZC":
            continue
        candidates = [host for host in "ZT" if host not in lead] + list(lead[place - 1 : place])
        host = next((host for host in candidates if host in "ZT" and host not in chosen.values()), None)
        if letter not in _TYPES or host is None:
            return None
        chosen[letter] = host
    return chosen


def annotation(host_of: Mapping[str, str], sizes: Mapping[str, int]) -> Element:
    note = Element("XMLAnnotation", ID="Annotation:Modulo", Namespace=NAMESPACE)
    modulo = markup.child(markup.child(note, "Value"), "Modulo", namespace=_SCHEMA)
    for letter in sorted(host_of, key=lambda letter: "ZT".index(host_of[letter])):
        markup.child(modulo, f"ModuloAlong{host_of[letter]}", Type=_TYPES[letter], Start=0, End=sizes[letter] - 1)
    return note
