"""Exported policies: folders of data that ONNX Runtime runs without torch."""
