"""The commands: what each is for, its options in the order of its help, and examples."""

from typing import NamedTuple

_WINDOWS = "dilation ceil pad_mode size whole"
_AXES = "layout out_layout axes"
_FILES = "format quality key palette recursive include overwrite skip_existing dry_run jobs max_memory cluster"
_REPORT = "json report preview quiet"


class Command(NamedTuple):
    handler: str  # As module:function in this package. It is imported only to run.
    panel: str
    summary: str
    options: str
    examples: tuple[str, ...]


def _pooling(summary: str, own: str, *examples: str) -> Command:
    values = f"{own} dtype round nan nodata quant_scale zero_point"
    options = f"inputs kernel stride padding output like {_WINDOWS} {_AXES} {values} {_FILES} {_REPORT}"
    return Command("running:pool", "Pool", summary, options, examples)


COMMANDS = {
    "max": _pooling(
        "Keep the largest value of each window.",
        "indices",
        "max photo.png -k 2 -o half.png",
        "max x.npy -k 3 -s 2 -p 1 --like torch -o y.npy",
        "max stack.tif --global --axes Z -o projection.tif",
    ),
    "avg": _pooling(
        "Average each window.",
        "divisor alpha",
        "avg photo.png -k 4 -o small.png",
        "avg stacks/ -k 2x4x4 -o binned/",
        "avg x.npy -k 3 -s 2 -p same --like tensorflow -o y.npy",
    ),
    "min": _pooling(
        "Keep the smallest value of each window.",
        "indices",
        "min photo.png -k 3 -s 1 -p same -o eroded.png",
        "min x.npy -k 2 --indices where.npy -o y.npy",
    ),
    "sum": _pooling(
        "Add up each window, in a type that holds the total.",
        "",
        "sum counts.tif -k 2 -o binned.tif",
        "sum stacks/ -k 2x2x2 -o binned/",
    ),
    "median": _pooling(
        "Keep the middle value of each window.",
        "",
        "median photo.png -k 3 -s 1 -p same -o smooth.png",
        "median stack.tif --global --axes Z -o background.tif",
    ),
    "mode": _pooling(
        "Keep the most frequent value of each window, for label masks.",
        "",
        "mode masks/ -k 2 -o binned-masks/",
        "mode mask.png -k 4 --nodata 0 -o small.png",
    ),
    "lp": _pooling(
        "Take the p-norm of each window.",
        "norm",
        "lp x.npy -k 2 -o y.npy",
        "lp x.npy -k 3 -s 2 --norm 1 --like onnx -o y.npy",
    ),
    "roi": Command(
        "running:roi",
        "Pool",
        "Cut boxes to one size, by ROI align or ROI pool.\n\n"
        "--report crops.csv ties each result to its box, label and file.",
        "inputs boxes box roi_size box_format output like method reduce spatial_scale sampling_ratio aligned "
        f"layout out_layout dtype round nodata alpha {_FILES} {_REPORT}",
        (
            "roi x.npy --boxes boxes.csv --size 7 --like torch -o rois.npy",
            "roi photo.png --box 40,30,200,180 --size 64 --aligned -o crop.png",
            "roi images/ -r --boxes labels/ --box-format yolo --size 64 --aligned",
        ),
    ),
    "shape": Command(
        "shape:shape",
        "Ask",
        "Work out the shape of a result, without any data.",
        f"dims kernel stride padding op like_or_all layer to draw {_WINDOWS} {_AXES} key palette json",
        (
            "shape 1x3x224x224 -k 3 -s 2 -p 1",
            "shape 1x64x56x56 --op avg -k 3 -s 2 -p 1 --like all",
            "shape 1x3x224x224 --layer 'conv k=7 s=2 p=3 c=64' --layer 'max k=3 s=2 p=1'",
        ),
    ),
    "explain": Command(
        "porting:explain",
        "Ask",
        "Find the pooling that turned one file into another.\n\n"
        "Window flags say what you expected; the answer then tells what differs.",
        f"before after expected_op kernel stride padding like rtol atol {_WINDOWS} layout axes "
        "divisor norm round nan nodata quant_scale zero_point key palette jobs max_memory json",
        ("explain x.npy y.npy", "explain x.npy y.npy --op avg -k 3 -s 2 -p 1 --like torch"),
    ),
    "translate": Command(
        "porting:translate",
        "Ask",
        "Write one framework's pooling layer as code for another.",
        f"operation kernel stride padding source target shape {_WINDOWS} "
        "layout divisor norm quant_scale zero_point json",
        (
            "translate avg -k 3 -s 2 -p 1 --from torch --to tensorflow",
            "translate max -k 3 -s 2 -p same --from keras --to torch --shape 1x56x56x64",
        ),
    ),
}
