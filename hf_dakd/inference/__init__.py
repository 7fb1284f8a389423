"""ONNX export, and the serving classes that run without torch."""
