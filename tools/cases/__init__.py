"""The source of the built-in cases: `python -m tools.cases [FAMILY]...` writes them again.

Each module in families/ has `cases()`. Expected values come from a plain formula of the
specification in float64, or from LiteRT's reference kernels; never from nnhal's kernels.
"""
