"""Keeps onnxruntime from reporting its use, however a test comes to import it."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
