"""Runs one operator of a domain through ONNX Runtime's Python package, and checks the result."""

import math
import sys

import numpy
import onnxruntime

# For each domain: an operator, the version of its operator set, and what it computes.
OPERATORS = {
    "ai.onnx.ml": ("Binarizer", 1, lambda x: x > 0),
    "com.microsoft": ("Gelu", 1, lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
}


def field(number: int, value: int | str | bytes) -> bytes:
    """Protobuf's wire format, for numbers and lengths below 128. The fields are onnx.proto's."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    data = value.encode() if isinstance(value, str) else value
    return bytes([number << 3 | 2, len(data)]) + data


def model(domain: str, operator: str, version: int) -> bytes:
    floats = field(2, field(1, field(1, 1)))
    node = field(1, "x") + field(2, "y") + field(4, operator) + field(7, domain)
    graph = field(1, node) + field(11, field(1, "x") + floats) + field(12, field(1, "y") + floats)
    return field(1, 8) + field(7, graph) + field(8, field(1, domain) + field(2, version))


def main(provider: str, domain: str) -> None:
    operator, version, reference = OPERATORS[domain]
    options = onnxruntime.SessionOptions()
    if provider != "CPU":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    providers = [f"{provider}ExecutionProvider"]
    session = onnxruntime.InferenceSession(model(domain, operator, version), options, providers)
    assert session.get_providers()[0] == providers[0], f"the {provider} provider did not load"
    x = numpy.linspace(-3, 3, 1000, dtype=numpy.float32)
    [y] = session.run(None, {"x": x})
    numpy.testing.assert_allclose(y, [reference(value) for value in x], atol=1e-5)
    print(f"{domain}'s {operator} is right on the {provider} provider")


if __name__ == "__main__":
    main(*sys.argv[1:])
