"""Random layers that a dialect accepts."""

import poolcli
from poolcli.planning.frameworks.dialects import DIALECTS, TENSOR

from support import noise


def random_layer(random, like, dtypes=("float32",), ops=("max", "avg", "min", "sum", "median", "mode", "lp")):
    """An operation, its keywords, an input in the dialect's own layout, and the result."""
    dialect = DIALECTS.get(like, TENSOR)
    while True:
        op = random.choice([op.name for op in dialect.offers if op.name in ops])
        rank = random.choice([1, 2, 2, 2, 3])

        def sizes(low, high, rank=rank):
            return (
                [random.randint(low, high)] * rank
                if random.random() < 0.6
                else [random.randint(low, high) for _ in range(rank)]
            )

        options = {
            "kernel": sizes(2, 6 - rank),
            "stride": sizes(1, 3),
            "dilation": random.choice([None, None, sizes(1, 2)]),
        }
        uneven = list(zip(sizes(0, 2), sizes(0, 2), strict=True))
        options |= {"padding": random.choice([None, "same", "same-lower", sizes(0, 1), sizes(1, 3), uneven])}
        options |= {"ceil": random.random() < 0.3, "pad_mode": random.choice([None, None, "zero", "ignore"])}
        if random.random() < 0.05:
            options = {"size": random.choice([[1] * rank, sizes(2, 5)])}
        if op == "avg" and random.random() < 0.15:
            options["divisor"] = random.randint(2, 7)
        if op == "lp":
            options["norm"] = random.choice([1, 2, 3, float("inf")])
        space, extent = ("L", "HW", "DHW")[rank - 1], sizes(8, 16 - 2 * rank)
        last = dialect.channels == "last" or (like is None and random.random() < 0.5)
        options |= {"like": like, "layout": f"N{space}C" if last else f"NC{space}"}
        x = noise(
            (2, *extent, 3) if last else (2, 3, *extent),
            "int8" if like == "tensorplay" else random.choice(dtypes),
            random.getrandbits(32),
        )
        if op == "avg" and x.itemsize == 1 and "divisor" not in options and random.random() < 0.3:
            options["zero_point"] = random.randint(0, 127)
        try:
            return op, options, x, poolcli.pool(x, op, **options)
        except poolcli.PoolError:
            continue
