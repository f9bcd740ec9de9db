"""Record MAX_POOL_2D and AVERAGE_POOL_2D from LiteRT's reference kernels, on one-operator models.

Needs: ai-edge-litert, tflite, flatbuffers, numpy.  usage: record_tflite.py SEED FOLDER
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import flatbuffers
import numpy as np
import tflite
from ai_edge_litert.interpreter import Interpreter, OpResolverType

OPERATORS = {"avg": tflite.BuiltinOperator.AVERAGE_POOL_2D, "max": tflite.BuiltinOperator.MAX_POOL_2D}


class Writer(flatbuffers.Builder):
    def vector(self, values, kind):
        return self.CreateNumpyVector(np.asarray(values, kind))

    def table(self, name, **fields):
        getattr(tflite, f"{name}Start")(self)
        for key, value in fields.items():
            getattr(tflite, f"{name}Add{key}")(self, value)
        return getattr(tflite, f"{name}End")(self)

    def tables(self, *items):
        self.StartVector(4, len(items), 4)
        for item in reversed(items):
            self.PrependUOffsetTRelative(item)
        return self.EndVector()

    def tensor(self, dims, dtype, grid=None, **more):
        if grid:
            numbers = {"Scale": self.vector(grid[:1], "f4"), "ZeroPoint": self.vector(grid[1:], "i8")}
            more["Quantization"] = self.table("QuantizationParameters", **numbers)
        return self.table(
            "Tensor", Shape=self.vector(dims, "i4"), Type=getattr(tflite.TensorType, dtype.upper()), **more
        )

    def model(self, operator, version, kind, options, tensors, constant=b""):
        """Tensor 0 is the input and 1 the output. Any further one is a constant in buffer 1."""
        first, result = self.vector([0], "i4"), self.vector([1], "i4")
        inputs = self.vector([0, *range(2, len(tensors))], "i4")
        node = self.table("Operator", BuiltinOptionsType=kind, BuiltinOptions=options, Inputs=inputs, Outputs=result)
        graph = self.table(
            "SubGraph", Tensors=self.tables(*tensors), Operators=self.tables(node), Inputs=first, Outputs=result
        )
        code = self.table("OperatorCode", DeprecatedBuiltinCode=operator, BuiltinCode=operator, Version=version)
        buffers = self.tables(self.table("Buffer"), self.table("Buffer", Data=self.CreateByteVector(constant)))
        root = self.table(
            "Model", Version=3, OperatorCodes=self.tables(code), Subgraphs=self.tables(graph), Buffers=buffers
        )
        self.Finish(root, file_identifier=b"TFL3")
        return bytes(self.Output())


def mean(x, grids):
    writer = Writer(1024)
    shapes = x.shape, (len(x), 1, 1, x.shape[-1])
    tensors = [writer.tensor(shape, x.dtype.name, grid) for shape, grid in zip(shapes, grids, strict=True)]
    tensors.append(writer.tensor([2], "int32", Buffer=1))
    options, axes = writer.table("ReducerOptions", KeepDims=True), np.int32([1, 2]).tobytes()
    content = writer.model(tflite.BuiltinOperator.MEAN, 2, tflite.BuiltinOptions.ReducerOptions, options, tensors, axes)
    made = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    made.allocate_tensors()
    made.set_tensor(0, x)
    made.invoke()
    return made.get_tensor(1)


def model(op, shape, dtype, kernel, stride, padding, activation="none", scale=1.0, zero_point=0):
    writer, grid = Writer(1024), None if dtype == "float32" else (scale, zero_point)
    sizes = [
        -(-n // s) if padding == "same" else (n - k) // s + 1
        for n, k, s in zip(shape[1:3], kernel, stride, strict=True)
    ]
    options = writer.table(
        "Pool2DOptions",
        Padding=getattr(tflite.Padding, padding.upper()),
        StrideH=stride[0],
        StrideW=stride[1],
        FilterHeight=kernel[0],
        FilterWidth=kernel[1],
        FusedActivationFunction=getattr(tflite.ActivationFunctionType, activation.upper()),
    )
    tensors = [writer.tensor(dims, dtype, grid) for dims in (shape, [shape[0], *sizes, shape[3]])]
    version = {"int8": 2, "int16": 3}.get(dtype, 1)
    return writer.model(OPERATORS[op], version, tflite.BuiltinOptions.Pool2DOptions, options, tensors)


def interpreter(op, x, *settings, kernels=OpResolverType.BUILTIN_REF, threads=1):
    """Ready to `invoke`; the result is tensor 1. OpResolverType.AUTO gives XNNPACK's kernels."""
    content = model(op, x.shape, x.dtype.name, *settings)
    made = Interpreter(model_content=content, experimental_op_resolver_type=kernels, num_threads=threads)
    made.allocate_tensors()
    made.set_tensor(0, x)
    return made


def main(seed, folder):
    rng, cases, arrays = np.random.default_rng(seed), [], {}
    source = f"ai-edge-litert {version('ai-edge-litert')}, reference kernels"
    for number in range(120):
        op, dtype, padding, activation = (
            str(rng.choice(options))
            for options in (
                ["avg", "avg", "max"],
                ["int8", "int8", "uint8", "int16", "float32"],
                ["same", "valid"],
                ["none", "none", "relu", "relu6", "relu_n1_to_1"],
            )
        )
        kernel, stride = rng.integers(1, 6, 2).tolist(), rng.integers(1, 4, 2).tolist()
        least = kernel if padding == "valid" else [1, 1]
        shape = (int(rng.integers(1, 3)), *(int(n + rng.integers(7)) for n in least), int(rng.choice([1, 2, 3, 5])))
        argv = [op, "-k", "{}x{}".format(*kernel), "-s", "{}x{}".format(*stride), "-p", padding, "--like", "tflite"]
        argv += ["--activation", activation] if activation != "none" else []
        if dtype == "float32":
            x, scale, zero_point = 5 * rng.standard_normal(shape, dtype="f4"), 1.0, 0
        else:
            limits = np.iinfo(dtype)
            x = rng.integers(limits.min, limits.max + 1, shape).astype(dtype)
            scale = float(np.float32(rng.uniform(0.02, 0.2) / (256 if dtype == "int16" else 1)))
            zero_point = 0 if dtype == "int16" else int(rng.integers(limits.min, limits.max + 1))
            if activation != "none" or rng.integers(2):
                argv += ["--quant-scale", repr(scale), "--zero-point", str(zero_point)]
        made = interpreter(op, x, kernel, stride, padding, activation, scale, zero_point)
        made.invoke()
        name, tolerance = f"tflite-{number:03}", 1e-5 if dtype == "float32" else 0
        arrays[f"{name}.x"], arrays[f"{name}.y"] = x, made.get_tensor(1)
        cases.append(
            {
                "id": name,
                "source": source,
                "argv": argv,
                "input": f"{name}.x",
                "expect": f"{name}.y",
                "rtol": tolerance,
                "atol": tolerance,
            }
        )
    np.savez_compressed(folder / "arrays.npz", **arrays)
    (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
