"""Build a pyramid as each peer's users would: `python pyramid_peers.py NAME`."""

import sys

CHUNKS = (64, 128, 128)
LEVELS = 4


def with_acquire_zarr() -> None:
    import acquire_zarr as az
    import tifffile

    series = tifffile.TiffFile("a.ome.tif").series[0]
    dimensions = [
        az.Dimension(
            name=name, kind=az.DimensionType.SPACE, array_size_px=size, chunk_size_px=chunk, shard_size_chunks=1
        )
        for name, size, chunk in zip("zyx", series.shape, CHUNKS, strict=True)
    ]
    compression = az.CompressionSettings(
        compressor=az.Compressor.BLOSC1, codec=az.CompressionCodec.BLOSC_ZSTD, level=1, shuffle=1
    )
    array = az.ArraySettings(
        dimensions=dimensions,
        data_type=series.dtype,
        compression=compression,
        downsampling_method=az.DownsamplingMethod.MEAN,
    )
    stream = az.ZarrStream(az.StreamSettings(store_path="out/a.zarr", arrays=[array], max_threads=2))
    for page in series.pages:
        stream.append(page.asarray())
    stream.close()


def with_tensorstore() -> None:
    import tensorstore as ts
    import tifffile

    def create(level: int, shape: tuple[int, ...]) -> ts.TensorStore:
        metadata = {
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": CHUNKS}},
            "codecs": [{"name": "bytes"}, {"name": "zstd", "configuration": {"level": 1}}],
        }
        spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": f"out/a.zarr/{level}"}, "metadata": metadata}
        context = ts.Context({"file_io_sync": False})  # Nor does any other tool wait for the disk.
        return ts.open(spec, create=True, dtype=ts.uint16, shape=shape, context=context).result()

    tiff = tifffile.TiffFile("a.ome.tif")
    shape = tiff.series[0].shape
    level = create(0, shape)
    for start in range(0, shape[0], CHUNKS[0]):
        level[start : start + CHUNKS[0]] = tiff.asarray(key=slice(start, start + CHUNKS[0]))
    for number in range(1, LEVELS):
        smaller = ts.downsample(level, [2, 2, 2], "mean")
        level = create(number, smaller.shape)
        level.write(smaller).result()


def with_libvips() -> None:
    """Debian's libvips is too old to take a level for Deflate."""
    import pyvips

    tiles = {"tile": True, "tile_width": 512, "tile_height": 512, "pyramid": True}
    image = pyvips.Image.new_from_file("a.tif", access="sequential")
    image.tiffsave("out/a.tif", compression="deflate", level=1, predictor="horizontal", **tiles)


{"acquire-zarr": with_acquire_zarr, "tensorstore": with_tensorstore, "libvips": with_libvips}[sys.argv[1]]()
