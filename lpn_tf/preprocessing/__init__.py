"""Conversion between text and the integer tensors that networks and samplers read."""
