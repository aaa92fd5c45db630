"""The front end for TorchScript, and for eager models with quantized layers, which are traced into it.

A TorchScript graph has no shapes or dtypes, and its lists, views and writes mean nothing without them. So it is not
rewritten into an ATen graph: its `Program` interprets it, and has each operator translated as it is reached.
"""
