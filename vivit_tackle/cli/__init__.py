"""The command line: flags in, one call of the Python API, text out."""
