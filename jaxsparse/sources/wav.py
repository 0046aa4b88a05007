"""WAV files, streamed by libsndfile."""

import re
from collections.abc import Iterator

import soundfile

from .base import Batch
from .columns import numbered, select
from .file import File, FileSource, naming_damage
from .memory import take
from .options import ReadOptions
from .prefetch import batch_rows

_SIZES = re.compile(r"(?:RIF[FX]|Riff size|(data)) : (\d+) \(should be (\d+)")


class WavSource(FileSource):
    """Samples as they are stored: signed integers of their own width, or floats."""

    library_errors = (soundfile.SoundFileError,)

    def __init__(self, file: File, options: ReadOptions, rows: bool) -> None:
        super().__init__(file, options, rows)
        with naming_damage(self.name, *self.library_errors):
            info = soundfile.info(file.path)
            # libsndfile tells of a cut only in its log. Some writers put RIFF's size 8 too high.
            sizes = _SIZES.findall(info.extra_info)
            if not info.frames or any(int(a) > int(b) + 8 * (not data) for data, a, b in sizes):
                raise EOFError("its header does not give the length that its samples have")
        width = re.fullmatch(r"PCM_[SU]?(\d+)", info.subtype)
        bits = int(width[1]) if width else 16  # to which µ-law and the like are expanded
        self.dtype = {"FLOAT": "float32", "DOUBLE": "float64"}.get(info.subtype)
        unit = "full scale" if self.dtype else f"{bits}-bit steps"
        self.shift = 0 if self.dtype else -bits % 16  # libsndfile fills an integer from the top
        self.dtype, self.length = self.dtype or f"int{bits + self.shift}", info.frames
        is_matrix = rows or (info.channels > 1 and not options.columns)
        self.selection = select(numbered(info.channels, unit), options, is_matrix, self.name)

    def read(self, start: int) -> Iterator[Batch]:
        with soundfile.SoundFile(self.file.path) as sound:
            row = sound.seek(min(start, sound.frames)) if start else 0
            while (left := (self.length or 0) - row) > 0:
                block = sound.read(min(left, batch_rows((sound.channels,))), self.dtype, True)
                if not len(block):
                    raise EOFError("it shrank while it was being read")
                row += len(block)
                yield take(block >> self.shift if self.shift else block, self.selection)
