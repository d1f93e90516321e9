"""Flags head-first tackles in American football drill videos. docs/python.md shows the API at work."""

import lazy_loader

# __init__.pyi lists the API. Each name is imported on first use, so that the command's help does not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
