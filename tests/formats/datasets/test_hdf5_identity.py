"""After `max -k 1`, h5py sees the same values, types, attributes and links."""

import json
import posixpath
from pathlib import Path

import h5py
import numpy as np
from hypothesis import given, settings

from strategies import randoms
from support import noise, succeed

ATTRIBUTES = {
    "text": "é",
    "fixed": np.bytes_("DAPI"),
    "boxed": np.array([b"m"]),
    "texts": np.array(["a", "bc"], h5py.string_dtype()),
    "latin": np.bytes_(b"\xb5m"),
    "blank": h5py.Empty("f4"),
    "none": np.zeros(0),
    "big": np.array(7, ">i2"),
    "matrix": np.eye(2, dtype="f4"),
    "truth": True,
    "wave": 1 + 2j,
    "record": np.array((1, 2.5), [("id", "i2"), ("size", "f8")]),
    "opaque": np.void(b"\0\1"),
    "a/b": np.nan,
    "original_name": "T2M",
    "resolution": "4 nm",
    "actual_range": [0, 9],
    "units": np.bytes_("K"),
    "CLASS": np.bytes_("ARRAY"),
}
MEANINGS = [
    {},
    {"scale_factor": np.float32(0.1)},
    {"scale_factor": [0.5], "add_offset": 3, "missing_value": 5},
    {"Slope": np.float32([0.01]), "Intercept": np.float32([0]), "FillValue": np.int32([5])},
    {"element_size_um": np.float32([2, 0.3, 0.3])},
    {"element_size_um": [2, 0.5, 0.5], "scale_factor": 0.5, "add_offset": -1.0},
    {"voxel_size": [40, 4], "offset": [0, 8]},
]
OTHERS = [
    np.array([(1, 2.5)], [("id", "i2"), ("size", "f8")]),
    np.array(["é", "bc"], h5py.string_dtype()),
    np.array([np.arange(2), np.arange(3)], h5py.vlen_dtype(np.int64)),
    np.float32(7),
    h5py.Empty("i1"),
    np.dtype("f4"),
    h5py.SoftLink("/nowhere"),
]


def values_of(file, values):
    """As text, with the path of each reference's target."""
    if isinstance(values, h5py.Reference):
        return sorted(path for path in paths_of(file) if file.get(path) == file[values]) if values else None
    if isinstance(values, np.ndarray) and values.dtype.hasobject and not values.dtype.names:
        return [values_of(file, item) for item in values.flat]
    return repr(np.asarray(values).tolist())


def paths_of(file):
    paths = ["/"]
    file.visititems_links(lambda path, _: paths.append(path))
    return paths


def seen(path):
    facts = {}
    with h5py.File(path) as file:
        facts["preamble"] = Path(path).read_bytes()[: file.userblock_size]
        first_paths = {}
        for key in paths_of(file):
            link = file.get(key, getlink=True) if key != "/" else None
            if isinstance(link, h5py.SoftLink):
                facts[key] = link.path
                continue
            node = file[key]
            facts[key, "is"] = type(node), first_paths.setdefault(node, key)
            for name in set(node.attrs) - {"REFERENCE_LIST"}:
                stored = node.attrs.get_id(name)
                facts[key, name] = stored.get_type().encode(), stored.shape, values_of(file, node.attrs[name])
            if isinstance(node, h5py.Group):
                facts[key] = list(node)
            elif isinstance(node, h5py.Dataset):
                facts[key] = node.dtype, node.dtype.metadata, node.shape, values_of(file, node[()])
                growing = [limit is None for limit in node.maxshape or ()]
                facts[key, "storage"] = bool(node.compression), node.fletcher32, growing, repr(node.fillvalue)
    return facts


def some_attributes(random):
    return dict(random.sample(list(ATTRIBUTES.items()), random.randrange(5)))


def add_array(random, group, name):
    dtype = random.choice(["u1", "<i2", ">u2", ">f4", "f8", "f2", "?", "enum"])
    values = noise((4, 6), "u1", random.randrange(9)) % 7
    if dtype == "enum":
        values = values.astype(h5py.enum_dtype({f"class {code}": code for code in range(7)}, "u1"))
    else:
        values = values.astype(dtype)
    storages = [{}, {"compression": "gzip", "fletcher32": True}, {"maxshape": (None, 6)}, {"compression": "lzf"}]
    fill = {"fillvalue": 3} if dtype not in ("?", "enum") and random.random() < 0.3 else {}
    array = group.create_dataset(name, data=values, **random.choice(storages), **fill)
    axes = random.choice(["none", "labels", "steps", "tags", *["scales"] * (name == "w")])
    for number, (axis, letter) in enumerate(zip(array.dims, "YX", strict=True)):
        if axes in ("labels", "steps"):
            axis.label = letter
        if axes in ("scales", "steps"):
            places = np.arange(values.shape[number], dtype="f4") if axes == "scales" else 1e-7
            scale = random.choice([group, group.file]).create_dataset(f"{name}_{letter}", data=places)
            scale.make_scale(letter)
            scale.attrs["UNIT"] = "m"
            axis.attach_scale(scale)
    if axes == "tags":
        array.attrs["axistags"] = json.dumps({"axes": [{"key": key, "resolution": 0.5} for key in "xy"]})
    array.attrs.update(some_attributes(random))
    if dtype not in ("?", "enum"):
        array.attrs.update(random.choice(MEANINGS))
        if random.random() < 0.3 and not {"missing_value", "FillValue"} & set(array.attrs):
            array.attrs["_FillValue"] = np.array([5], dtype)
    return array


@settings(max_examples=max(settings().max_examples // 5, 10))
@given(randoms)
def test_the_law_of_identity(random):
    preamble = random.choice([b"", b"MATLAB 7.3".ljust(512)])
    with h5py.File("x.h5", "w", track_order=random.random() < 0.5, userblock_size=len(preamble)) as file:
        groups = [file["/"]]
        for name in random.sample("zam", random.randrange(4)):
            groups.append(random.choice(groups).create_group(name, track_order=random.random() < 0.5))
        arrays = [add_array(random, random.choice(groups), name) for name in "wb"[: random.randint(1, 2)]]
        for group in groups:
            group.attrs.update(some_attributes(random))
        target = random.choice([*groups, *arrays])
        pointers = np.array([target.ref, h5py.Reference()], h5py.ref_dtype)
        extras = [*OTHERS, target, h5py.SoftLink(target.name), pointers]
        for number in random.sample(range(len(extras)), random.randrange(4)):
            file[posixpath.join(random.choice(groups).name, f"extra{number}")] = extras[number]
        if random.random() < 0.3:
            random.choice([*groups, *arrays]).attrs["pointer"] = target.ref
    with open("x.h5", "r+b") as raw:
        raw.write(preamble)
    Path("y.h5").unlink(missing_ok=True)
    assert not succeed("max x.h5 -k 1 -o y.h5").err
    assert seen("y.h5") == seen("x.h5")
