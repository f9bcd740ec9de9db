"""GDAL's raster attribute tables, which can say that the values are classes, and name them."""

from collections.abc import Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

from .. import markup

# GDAL's numbers for what a column is used for, and for the type of text.
_PIXEL_COUNT, _NAME, _LEAST_VALUE, _GREATEST_VALUE, _VALUE = "12345"
_TEXT = "2"
_NAMES_OF_VALUES = ("value",)
_NAMES_OF_COUNTS = ("count", "histogram")


class _Column(NamedTuple):
    name: str
    type: str
    usage: str

    @property
    def is_value(self) -> bool:
        return self.usage in (_VALUE, _LEAST_VALUE) or self.name.lower() in _NAMES_OF_VALUES

    @property
    def is_count(self) -> bool:
        return self.usage == _PIXEL_COUNT or self.name.lower() in _NAMES_OF_COUNTS


class AttributeTable(NamedTuple):
    """A band's table without its counts of cells, which hold only for the old grid."""

    columns: tuple[_Column, ...]
    rows: tuple[tuple[str, ...], ...]
    settings: Mapping[str, str]  # Its type, and the values that its rows stand for if no column has those.

    @classmethod
    def read(cls, table: Element) -> "AttributeTable":
        columns = [
            _Column(*(field.findtext(word, "") for word in ("name", "type", "usage")))
            for field in table.findall("fielddefn")
        ]
        kept = [place for place, column in enumerate(columns) if not column.is_count]
        rows = [[cell.text or "" for cell in row] for row in table.findall("row")]
        return cls(
            tuple(columns[place] for place in kept),
            tuple(tuple(row[place] for place in kept) for row in rows),
            table.attrib,
        )

    @property
    def says_more_than_counts(self) -> bool:
        return not all(column.is_value for column in self.columns)

    @property
    def declares_classes(self) -> bool:
        """GDAL calls any table thematic that does not say otherwise, even a histogram or one of ranges of values."""
        has_ranges = any(column.usage == _GREATEST_VALUE for column in self.columns)
        return self.settings.get("tableType") != "athematic" and self.says_more_than_counts and not has_ranges

    @property
    def class_names(self) -> dict[int, str]:
        texts = [place for place, column in enumerate(self.columns) if column.type == _TEXT]
        if not texts:
            return {}
        names = next((place for place in texts if self.columns[place].usage == _NAME), texts[0])
        return {code: row[names] for code, row in zip(self._codes(), self.rows, strict=True) if row[names]}

    def _codes(self) -> list[int]:
        for place, column in enumerate(self.columns):
            if column.is_value and column.type != _TEXT:
                return [int(float(row[place])) for row in self.rows]
        first = float(self.settings.get("Row0Min", 0))
        step = float(self.settings.get("BinSize", 1))
        return [int(first + step * number) for number in range(len(self.rows))]

    def add_to(self, band: Element) -> None:
        table = markup.child(band, "GDALRasterAttributeTable", **self.settings)
        for index, column in enumerate(self.columns):
            field = markup.child(table, "FieldDefn", index=index)
            for word, text in zip(("Name", "Type", "Usage"), column, strict=True):
                markup.child(field, word, text)
        for index, cells in enumerate(self.rows):
            row = markup.child(table, "Row", index=index)
            for text in cells:
                markup.child(row, "F", text)
