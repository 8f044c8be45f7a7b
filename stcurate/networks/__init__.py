"""Choosing a device, finding pretrained weights and running ONNX graphs."""
