"""Test a linear model for sparsity from its labels alone.

Names load on first use, so that a program pays only for the parts that it calls.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
