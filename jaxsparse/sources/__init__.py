"""Arrays, tables, iterables and files as one kind of stream. See docs/files.md."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
