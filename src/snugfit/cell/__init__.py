"""Robots, real or simulated: the protocol, the closed loop and self-supervised disassembly."""
