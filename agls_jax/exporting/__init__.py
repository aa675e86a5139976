"""A stored model as one ONNX file. Its modules need the extra `onnx`."""

import os

# Unless this is set before it starts, onnxruntime reports its use to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
