from . import laws as laws
from . import simulate as simulate
