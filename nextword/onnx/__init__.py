"""Neural models for ONNX Runtime: exporting them, and running them without Paddle."""
