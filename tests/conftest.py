import os

# Otherwise ONNX Runtime, the tests' oracle, reports to its makers from a thread of its own.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
