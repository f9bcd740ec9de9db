"""What a file says about its array, in terms that belong to no format.

Every reader fills in a `Description`, and every writer writes from one.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..base.errors import some_of
from ..base.serial import Json
from ..planning.plan import Packed
from .georeference import Georeference
from .world import World

if TYPE_CHECKING:
    from .meaning.attribute_tables import AttributeTable

Array = NDArray[Any]
Colour = tuple[int, int, int]
Attributes = Mapping[str, Json]

COMMENT = "Comment"  # The keyword of a text, for formats that have only one.
_FINEST_PRINT_DPI = 1200
_NONE: Mapping[Any, Any] = {}


class Part(Enum):
    """What a description can hold, and so what a format can fail to keep. The values are words for a warning."""

    AXES = "the names of the axes"
    SPACING = "the spacing"
    ORIGIN = "the position"
    PIXEL_SIZE = "the pixel size"
    COORDINATES = "the coordinates"
    ATTENDANTS = "the arrays that describe it"
    GEOREFERENCE = "the georeference"
    NODATA = "the nodata value"
    MASK = "the mask of missing cells"
    SCALE = "the value scale and offset"
    CURVE = "the calibration curve"
    UNIT = "the unit of the values"
    LABELS = "the mark that the values are labels"
    CLASS_NAMES = "the class names"
    LABEL_IMAGES = "the label images"
    PALETTE = "the palette"
    CHANNEL_NAMES = "the channel names"
    CHANNEL_COLOURS = "the channels' colours"
    LOOKUP_TABLE = "the lookup table"
    CONTRAST = "the contrast limits"
    BFLOAT16 = "the dtype bfloat16, whose values it holds as float32"
    WHITE = "the bit depth"
    PROFILE = "the ICC profile"
    ATTRIBUTES = "the attributes"
    GROUP_ATTRIBUTES = "the dataset's attributes"
    WORLD = "the world coordinates"
    TEXTS = "the text"
    EXTRAS = "the other metadata"
    BESIDE = "the files beside it"


class Resolution(NamedTuple):
    x: float
    y: float
    unit: str | None  # Pixels per "inch" or "cm". With None, only the ratio counts.

    @classmethod
    def of(cls, x: float, y: float, unit: str | None) -> "Resolution | None":
        """A resolution if both numbers are usable. Writers that know none put 0 or 0/0."""
        return cls(float(x), float(y), unit) if 0 < x < math.inf and 0 < y < math.inf else None

    @property
    def dpi(self) -> tuple[float, float] | None:
        factor = {"inch": 1, "cm": 2.54}.get(self.unit or "")
        return (self.x * factor, self.y * factor) if factor else None

    def swapped(self) -> "Resolution":
        return Resolution(self.y, self.x, self.unit)


class Spacing(NamedTuple):
    """The physical size of a cell along one axis, and the position of the first cell's centre."""

    step: float
    unit: str | None = None  # As the file spells it.
    origin: float = 0.0
    is_placed: bool = False  # Whether the origin is a real position, and not only relative to the first input cell.


class AxisChange(NamedTuple):
    """Where the cells of a result lie along one axis of its input."""

    role: str
    size: float  # That of a new cell, in old ones.
    edge: float  # Where the first begins, in old cells.
    length: int  # The number of old cells.
    new_length: int  # The number of new ones.
    position: int = 0  # That of the axis in the result.
    spacing: Spacing | None = None  # That of the old coordinate, if it is even.

    @property
    def is_identity(self) -> bool:
        return (self.size, self.edge, self.length) == (1, 0, self.new_length)


class Bounds(NamedTuple):
    """The edges or corners of a coordinate's cells, on one more axis."""

    name: str
    dimension: str
    values: Array
    attributes: Attributes
    key: str  # The attribute by which the coordinate names them.


class Role(Enum):
    """What a coordinate says of its cells."""

    PLACE = auto()
    TERM = auto()  # A factor in the formula that places them.
    MEASURE = auto()  # Their area or volume.


class Coordinate(NamedTuple):
    """A value for each cell along some axes, or with no axis, one for the whole array."""

    name: str
    axes: tuple[int, ...]
    values: Array
    attributes: Attributes
    bounds: Bounds | None = None
    is_listed: bool = False  # The variable names it among its coordinates, and not only as a dimension or mapping.
    role: Role = Role.PLACE


class ValueScale(NamedTuple):
    """A stored number x stands for `x * factor + offset`."""

    factor: float = 1.0
    offset: float = 0.0
    unit: str | None = None

    @property
    def is_identity(self) -> bool:
        return (self.factor, self.offset) == (1, 0)


class Curve(NamedTuple):
    """A calibration that is not a straight line, by its number among ImageJ's curve fits."""

    function: int
    coefficients: tuple[float, ...]


class Labels(NamedTuple):
    """The values are codes of classes or objects."""

    names: Mapping[int, str] = _NONE
    colours: Mapping[int, tuple[int, ...]] = _NONE
    properties: Mapping[int, Attributes] = _NONE
    table: "AttributeTable | None" = None  # GDAL's, which only a TIFF can hold whole.
    is_mask: bool = False  # They are the 0 and 1 of a raster of one bit, so their sum counts cells.


class Channel(NamedTuple):
    name: str | None = None
    colour: Colour | None = None
    table: Array | None = None  # 256 RGB rows that show the values, if they are no ramp from black to the colour.
    contrast: tuple[float, float] | None = None
    optics: Mapping[str, str] = _NONE  # The dye and its wavelengths.
    attributes: Attributes = _NONE
    role: str | None = None  # The part of the spectrum that a band shows, in GDAL's words.

    def shown_by(self, table: Array) -> "Channel":
        """This channel with a lookup table. A plain ramp from black is kept as just its colour."""
        red, green, blue = map(int, table[-1])
        is_ramp = np.abs(_ramp((red, green, blue)).astype(int) - table).max() <= 1
        return self._replace(colour=(red, green, blue), table=None) if is_ramp else self._replace(table=table)

    @property
    def lookup_table(self) -> Array | None:
        return _ramp(self.colour) if self.table is None and self.colour else self.table


def _ramp(colour: Colour) -> Array:
    return np.rint(np.linspace((0, 0, 0), colour, 256)).astype(np.uint8)


INVERTED_GRAY = _ramp((255, 255, 255))[::-1]


def is_gray_ramp(palette: Array) -> bool:
    """Whether a palette shows each value as itself, so that the picture is plain gray."""
    if len(palette) < 256 or palette.shape[1] != 3:
        return False
    return bool((palette == (np.arange(len(palette)) * 256 // len(palette))[:, None]).all())


class Extras(NamedTuple):
    """Metadata that only the input's own format can hold. No other code looks into its content."""

    format: str
    content: Any
    names: tuple[str, ...] = ()  # What of it a user may miss.
    of_planes: Any = None  # What it says of each plane.
    names_of_planes: tuple[str, ...] = ()


class Storage(NamedTuple):
    """How an array is cut into chunks, and the version of Zarr for it."""

    version: int
    chunks: tuple[int, ...]
    shards: tuple[int, ...] | None = None

    @property
    def blocks(self) -> tuple[int, ...]:
        """The shape of the part of the array that one file holds."""
        return self.shards or self.chunks


@dataclass(frozen=True)
class Description:
    # Where the cells lie.
    axis_names: tuple[str | None, ...] | None = None  # Only if the file declares its axes.
    spacing: Mapping[str, Spacing] = field(default_factory=dict)  # By the role of the axis.
    resolution: Resolution | None = None
    coordinates: Sequence[Coordinate] = ()
    attendants: Sequence[str] = ()  # Arrays of its HDF5 file that go with it, such as NeXus's axes.
    georeference: Georeference | None = None
    world: World | None = None
    changes: Sequence[AxisChange] = ()  # Of a result that has attributes, for each axis of its input.
    columns: Sequence[str] = ()  # The header of a table.
    items: Sequence[str] = ()  # The files that the first axis counts.
    is_bare: bool = False  # It is a batch of bare arrays, whose axes were named only to stack them.
    is_torch: bool = False
    # Which cells are missing.
    nodata: float | None = None
    is_nodata_given: bool = False  # The file does not state it, so dropping it needs no warning.
    other_markers: Attributes = field(default_factory=dict)  # The attributes beside `_FillValue` that state it.
    mask: str | None = None  # "mask" or "alpha". The source then reads masked arrays.
    is_mask_per_band: bool = False
    # What the values stand for.
    scales: Sequence[ValueScale] = ()  # One for all channels, or one for each.
    curve: Curve | None = None
    labels: Labels | None = None
    label_images: Sequence[str] = ()  # The names of the members that segment this one.
    palette: Array | None = None  # Rows of RGB or RGBA bytes, if the values are indices.
    is_expanded: bool = False  # The values are the colours that the file's indices stand for.
    colour: str | None = None  # "gray", "rgb" or "cmyk"; None for bands and arrays.
    alpha: str | None = None  # "straight" or "premultiplied".
    is_bfloat16: bool = False  # The values are float32 in memory only.
    is_untyped: bool = False  # The numbers come from text, which has no dtype.
    packed: Packed | None = None  # How the file stores the values, if they are read as physical ones.
    white: int | None = None  # The value of white, if it is not the largest of the dtype.
    channels: Sequence[Channel] = ()

    # How they are shown.
    orientation: object = None  # EXIF's, while the picture still lies as it is stored.
    is_bottom_up: bool = False  # The first row is the lowest, as in FITS.
    icc: bytes | None = None
    colour_chunks: tuple[tuple[bytes, bytes], ...] = ()  # Gamma and primaries, as PNG has them.
    channel_mode: str | None = None  # Whether channels are shown together ("composite") or apart.
    plane_names: Sequence[str] = ()
    durations: tuple[float, ...] = ()  # Of the frames, in milliseconds.
    loop: int | None = None

    # How the input was stored. The result is stored in the same way where its format allows.
    name: str | None = None
    remarks: str | None = None
    texts: Mapping[str, str] = field(default_factory=dict)  # Free texts, such as a comment, by their keywords.
    extras: Extras | None = None
    credits: Mapping[str, str] = field(default_factory=dict)  # The artist, the copyright and the date.
    attributes: Attributes = field(default_factory=dict)
    group_attributes: Attributes | None = None  # Those of its dataset, if it is a CF variable.
    beside: tuple[Path, ...] = ()  # The files of its name that a scan needs, such as its gradients.
    flavour: str | None = None  # "imagej" or "ome".
    compressed: bool = False
    storage: Storage | None = None
    encoding: Mapping[str, Any] = field(default_factory=dict)  # The rest, in the terms of NetCDF or HDF5.

    # What was seen and cannot be read, or no longer holds after pooling, in words for the warning.
    lost: tuple[str, ...] = ()

    @property
    def is_packed(self) -> bool:
        return not all(scale.is_identity for scale in self.scales)

    @property
    def is_variable(self) -> bool:
        """Whether it follows the CF conventions, as a variable of a dataset does."""
        return self.group_attributes is not None and self.axis_names is not None

    @property
    def has_fine_resolution(self) -> bool:
        """Whether the resolution is a microscope's or a scanner's pixel size, and no mere hint for printing."""
        dpi = self.resolution.dpi if self.resolution else None
        return bool(dpi and min(dpi) > _FINEST_PRINT_DPI)

    @property
    def parts(self) -> list[Part]:
        """What this description holds."""
        channels = self.channels
        held = {
            Part.AXES: len(self.axis_names or ()) > 2 + (self.colour in ("rgb", "cmyk")),
            Part.SPACING: any((axis.step != 1 or axis.unit) for axis in self.spacing.values()),
            Part.ORIGIN: any(axis.is_placed for axis in self.spacing.values()),
            Part.PIXEL_SIZE: self.has_fine_resolution and not self.spacing,
            Part.COORDINATES: self.coordinates,
            Part.ATTENDANTS: self.attendants,
            Part.GEOREFERENCE: self.georeference,
            Part.NODATA: self.nodata is not None and not (math.isnan(self.nodata) or self.is_nodata_given),
            Part.MASK: self.mask == "mask",
            Part.SCALE: self.is_packed,
            Part.CURVE: self.curve,
            Part.UNIT: any(scale.unit for scale in self.scales),
            Part.LABELS: self.labels is not None and self.palette is None and not self.labels.names,
            Part.CLASS_NAMES: self.labels and self.labels.names,
            Part.LABEL_IMAGES: self.label_images,
            Part.PALETTE: self.palette is not None,
            Part.CHANNEL_NAMES: any(channel.name for channel in channels),
            Part.CHANNEL_COLOURS: any(channel.colour not in (None, (255, 255, 255)) for channel in channels),
            Part.LOOKUP_TABLE: any(channel.table is not None for channel in channels),
            Part.CONTRAST: any(channel.contrast for channel in channels),
            Part.BFLOAT16: self.is_bfloat16,
            Part.WHITE: self.white,
            Part.PROFILE: self.icc,
            Part.ATTRIBUTES: self.attributes.keys() - {"cell_methods"},
            Part.GROUP_ATTRIBUTES: self.group_attributes,
            Part.WORLD: self.world and self.world.extras,
            Part.TEXTS: self.texts,
            Part.EXTRAS: self.extras and (self.extras.names or self.extras.names_of_planes),
            Part.BESIDE: self.beside,
        }
        return [part for part, value in held.items() if value]

    @property
    def palette_rule(self) -> str | None:
        """Whether the file's table of colours was expanded, kept with its indices, or kept only for display."""
        if self.is_expanded:
            return "expand"
        if self.palette is not None:
            return "index"
        is_shown = Part.LOOKUP_TABLE in self.parts or (Part.CHANNEL_COLOURS in self.parts and self.flavour != "ome")
        return "display" if is_shown else None

    def without_world(self) -> "Description":
        return replace(self, world=None, lost=(*self.lost, *(self.world.extras if self.world else ())))

    def with_new_planes(self) -> "Description":
        """The description without all that it says of single planes or frames."""
        meta = replace(self, durations=(), plane_names=())
        if not self.extras:
            return meta
        extras = self.extras._replace(of_planes=None, names_of_planes=())
        return replace(meta, extras=extras, lost=(*self.lost, *self.extras.names_of_planes))

    def extras_of(self, file_format: str) -> Extras | None:
        return self.extras if self.extras and self.extras.format == file_format else None

    def words_for(self, part: Part) -> str:
        if part is Part.WHITE and self.white:
            return f"the {self.white.bit_length()}-bit range, in which {self.white} is white"
        if part is Part.NODATA:
            return f"the nodata value {self.nodata}, which missing cells still hold"
        if part is Part.WORLD and self.world:
            return ", ".join(self.world.extras)
        if part is Part.BESIDE:
            return f"{part.value} ({', '.join(path.name for path in self.beside)})"
        if part is Part.ATTENDANTS:
            return f"{part.value} ({some_of(self.attendants, 4)})"
        if part is Part.TEXTS:
            return f"{part.value} ({some_of([f'{key[:40]} {text[:20]!r}' for key, text in self.texts.items()], 4)})"
        if part is Part.EXTRAS and self.extras:
            return ", ".join((*self.extras.names, *self.extras.names_of_planes))
        if part is Part.LABEL_IMAGES:
            return f"{part.value} ({', '.join(self.label_images)})"
        if part in (Part.ATTRIBUTES, Part.GROUP_ATTRIBUTES):
            names = self.attributes if part is Part.ATTRIBUTES else self.group_attributes or ()
            return f"{part.value} ({some_of([name[:40] for name in names], 4)})"
        return str(part.value)
