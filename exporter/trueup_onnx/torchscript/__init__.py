"""The front end for TorchScript, and in `embedded` for the scripted and quantized layers of an eager model.

A TorchScript graph has no shapes or dtypes, and its lists, views and writes mean nothing without them. So it is not
rewritten into an ATen graph: its `Program` interprets it, and has each operator translated as it is reached.
"""
