from .base import Batch as Batch
from .base import Source as Source
from .objects import open_source as open_source
from .options import FORMATS as FORMATS
from .options import ReadOptions as ReadOptions
from .paths import expand_paths as expand_paths
from .reading import Reading as Reading
