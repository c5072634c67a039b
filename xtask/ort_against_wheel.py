"""Compares the stack's ONNX Runtime with the makers' wheel. docs/performance.md has the commands.

It fails if ours fails a node test that the wheel passes, or misses a target on the model.
"""

import argparse
import functools
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy

MODEL = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A GPU runs thousands of threads at once.",
    "The same sources should give the same bytes, on every machine and in every year.",
    "Où est la bibliothèque ?",
    "Gaussian elimination with partial pivoting is stable in practice, though not in theory. " * 6,
] * 2
ROUNDS = 30
MAX_DIFFERENCE = 1e-4
MIN_SPEED = 0.9


def use_first(directory: str) -> None:
    sys.path.insert(0, directory)


def identify() -> tuple[str, str]:
    import onnxruntime

    return onnxruntime.__version__, onnxruntime.__file__


@functools.lru_cache(maxsize=1)
def session(model: Path) -> Any:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def read_value(path: Path, declared: Any) -> Any:
    import onnx
    from onnx import numpy_helper

    message, convert = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }[declared.type.WhichOneof("value")]
    return convert(message.FromString(path.read_bytes()))


def agrees(result: Any, expected: Any) -> bool:
    if expected is None:
        return result is None
    if isinstance(expected, list):
        return len(result) == len(expected) and all(map(agrees, result, expected))
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return False
    if expected.dtype.kind != "f":
        return numpy.array_equal(result, expected)
    # These are the tolerances of ONNX's own runner.
    return numpy.allclose(result, expected, rtol=1e-3, atol=1e-7, equal_nan=True)


def passes(test: Path) -> bool:
    import onnx

    graph = onnx.load(test / "model.onnx").graph
    data = test / "test_data_set_0"
    try:
        inputs = {it.name: read_value(data / f"input_{n}.pb", it) for n, it in enumerate(graph.input)}
        expected = [read_value(data / f"output_{n}.pb", it) for n, it in enumerate(graph.output)]
        return agrees(session(test / "model.onnx").run(None, inputs), expected)
    except Exception:  # an operator or a type that it lacks
        return False


def embed(model: Path, tokens: dict[str, numpy.ndarray]) -> tuple[numpy.ndarray, float]:
    """Each token's embedding, and the CPU time that they took."""
    loaded = session(model)
    started = time.process_time()
    [embeddings] = loaded.run(None, tokens)
    return embeddings, time.process_time() - started


def compare_node_tests(ours: ProcessPoolExecutor, wheel: ProcessPoolExecutor, source: Path) -> bool:
    tests = sorted((source / "onnx/backend/test/data/node").iterdir())
    we_pass, it_passes = (
        {test.name for test, passed in zip(tests, worker.map(passes, tests)) if passed}
        for worker in (ours, wheel)
    )
    print(f"of {len(tests)} node tests, ours passes {len(we_pass)} and the wheel {len(it_passes)}")
    print(f"only ours: {sorted(we_pass - it_passes)}\nonly the wheel: {sorted(it_passes - we_pass)}")
    return bool(we_pass) and we_pass >= it_passes


def compare_model(ours: ProcessPoolExecutor, wheel: ProcessPoolExecutor) -> bool:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model = Path(hf_hub_download(MODEL, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(SENTENCES)
    tokens = {
        "input_ids": numpy.array([it.ids for it in encoded]),
        "attention_mask": numpy.array([it.attention_mask for it in encoded]),
        "token_type_ids": numpy.array([it.type_ids for it in encoded]),
    }
    differences, speeds = [], []
    for _ in range(ROUNDS):
        (result, our_time), (expected, its_time) = (
            worker.submit(embed, model, tokens).result() for worker in (ours, wheel)
        )
        differences.append(numpy.abs(result - expected).max())
        speeds.append(its_time / our_time)
    difference, speed = numpy.max(differences), statistics.median(speeds)
    print(f"{MODEL}: embeddings differ by {difference:.1e} (target: {MAX_DIFFERENCE})")
    print(f"{MODEL}: {speed:.2f} of the wheel's speed (target: {MIN_SPEED})")
    return difference <= MAX_DIFFERENCE and speed >= MIN_SPEED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", help="where pip put the makers' wheel, and this script's needs")
    parser.add_argument("onnx", type=Path, help="ONNX's unpacked source")
    arguments = parser.parse_args()
    sys.path.append(arguments.wheels)
    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, spawn) as ours,
        ProcessPoolExecutor(1, spawn, use_first, (arguments.wheels,)) as wheel,
    ):
        (version, path), (its_version, its_path) = (
            worker.submit(identify).result() for worker in (ours, wheel)
        )
        if version != its_version or path == its_path:
            sys.exit(f"need two builds of one version: {version} in {path}, {its_version} in {its_path}")
        met = [compare_node_tests(ours, wheel, arguments.onnx), compare_model(ours, wheel)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
