"""The words that frameworks have for our keywords."""

from collections.abc import Container

from ..planning.fields import flag

# These mean just what our keyword means, and take the same values. The command line takes them as flags.
_SAME = {
    "kernel": "kernel_size kernel_shape pool_size ksize window_shape filter_size block_size",
    "stride": "strides",
    "dilation": "dilations dilation_rate",
    "padding": "auto_pad",
    "ceil": "ceil_mode",
    "size": "output_size pooled_shape",
    "divisor": "divisor_override",
    "norm": "norm_type",
    "layout": "data_format",
    "activation": "fused_activation_function",
}
SYNONYMS = {theirs: ours for ours, words in _SAME.items() for theirs in words.split()}

# These take other values than our keyword, or leave a choice.
_SIMILAR = {
    "count_include_pad count_boundary exclude_pad": (
        "pad_mode",
        "--pad-mode zero counts the padding in a mean, and --pad-mode ignore leaves it out",
    ),
    "rounding_type boundary": ("ceil", "--ceil keeps a partial last window, and --no-ceil drops it"),
    "pad pads": ("padding", "--padding takes 1, 1x2, before:after for each axis as in 0:1x0:1, or a word such as same"),
    "return_indices": ("indices", "--indices where.npy saves the place of each max or min"),
    "channels_first channels_last": ("layout", "--layout names the axes, as in --layout NHWC"),
    "coordinate_transformation_mode": ("aligned", "--aligned is half_pixel, and --no-aligned is output_half_pixel"),
    "skipna": ("nan", "--nan ignore leaves NaN out"),
}


def our_way(theirs: str, known: Container[str]) -> str | None:
    """What to give in place of a framework's keyword, if that is among the keywords of the call."""
    if SYNONYMS.get(theirs, "") in known:
        return f"{flag(SYNONYMS[theirs])} is our word for it"
    return next((way for words, (ours, way) in _SIMILAR.items() if theirs in words.split() and ours in known), None)
