"""Compatibility with released versions: stored data opens whole, and documented interfaces keep their keys.

The generator imports `installation`, `fixture` and `scenarios` with the release's interpreter, as the package
`release`. Those modules therefore use relative imports and Python 3.11 syntax, and import no product code.
"""
