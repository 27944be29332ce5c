"""All torch and ONNX code."""
