"""Running a saved network: in NumPy by default, in Paddle, or in ONNX Runtime once exported.

A network's equations stand only in its script's `lm()`. Training saves them as Paddle programs,
and `translate` turns those, op by op, into the graph that NumPy runs and that is exported.
"""
