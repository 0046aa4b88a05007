"""Tell a file's format. Any bytes can be read as numbers, so raw binary is the last resort."""

import codecs
import re

from jaxsparse.names import option

from .file import HEAD_BYTES, File
from .options import ReadOptions

# A format's suffixes, and how its files begin.
_READ = {
    "npy": (".npy", rb"\x93NUMPY"),
    "npz": (".npz", rb"PK\x03\x04.{26}[ -~]+\.npy"),
    "parquet": (".parquet .pq .parq", rb"PAR1"),
    "hdf5": (".h5 .hdf5 .hdf .nc .nc4", rb"(.{512}|.{1024}|.{2048})?\x89HDF\r\n"),
    "mat": (".mat", rb"MATLAB 5"),
    "wav": (".wav", rb"(RIFF|RIFX|RF64)....WAVE"),
    "text": (".csv .tsv .tab .txt .lvm", rb"LabVIEW Measurement"),
}
_REFUSED = {
    "a spreadsheet": (".xls .xlsx .xlsm .ods", rb"\xd0\xcf\x11\xe0"),
    "an archive": (".zip .tar .tgz .7z .rar", rb"PK\x03\x04|7z\xbc\xaf|Rar!|.{257}ustar"),
    "compressed by a method not read here": (".lz4 .lzma .z .br", rb"\x04\x22\x4d\x18|LZIP"),
    "netCDF-3 or HDF4": (".cdf .h4", rb"CDF[\x01\x02\x05]|\x0e\x03\x13\x01"),
    "a database or table": (".feather .orc .rds", rb"ARROW1|SQLite f|Obj\x01|root\0"),
    "a pickle or a model": (".pkl .pickle .pt .pth .safetensors", rb"\x80[\x04\x05]\x95....\0{4}"),
    "sound or video": (".mp3 .aac", rb"RIFF|riff|fLaC|OggS|ID3[\2-\4]|FORM|caff|\.snd|....ftyp"),
    "an image": (".bmp .jpg .jpeg", rb"\x89PNG|GIF8|II\*\0|MM\0\*|%PDF|SIMPLE  =|.{128}DICM"),
    "an instrument's own file": (
        ".tdms .wfm .isf .trc .edf .bdf .mf4 .sr",
        rb"TDSm|..:WFM#|:WFMP|.{0,40}WAVEDESC|AG[01]\d|RG0\d|ABF[ 2]|MDF {5}|GRIB|#[4-9]\d{4}",
    ),
}
_PRINTED = re.compile(rb"[^\0-\x08\x0e-\x1a]*")
_LETTER = re.compile(rb"[A-Za-z<>_:]")
_WORD = re.compile(_LETTER.pattern + b"{8,}")  # most formats begin with their own name


def find_format(file: File, options: ReadOptions) -> str:
    """One of `FORMATS`: by the option, else by the first bytes, else by the suffix."""
    if options.format not in (None, "mat"):  # MATLAB's later files are HDF5
        return str(options.format)
    head = file.head(HEAD_BYTES, hasty=True)
    letters = head[2::2] if head.startswith(codecs.BOM_UTF16_LE) else head
    is_text = _PRINTED.fullmatch(letters) and re.search(rb"\d\W*[\r\n]", letters)
    kinds = _READ if is_text else _READ | _REFUSED  # a table may begin with the word FORM
    shown = [kind for kind, (_, mark) in kinds.items() if re.match(mark, head, re.DOTALL)]
    named = [kind for kind, (ends, _) in (_READ | _REFUSED).items() if file.suffix in ends.split()]
    is_zip = "an archive" in shown and "text" not in named  # its suffix tells what it holds
    found = next(iter(named + shown if is_zip else shown + named), options.format)
    if options.dtype is not None and options.offset and found in (None, "wav", *_REFUSED):
        return "raw"  # the header has been allowed for
    if found in _READ:
        return found
    if options.dtype is None and not shown and (file.is_pipe or file.suffix == ".dat"):
        return "text"
    if is_text:
        raise ValueError(
            f"{file.name} looks like text, not raw binary: give {option('format', 'text')}"
        )
    if found:
        raise ValueError(
            f"{file.name} is {found}, which cannot be read: export or unpack its numbers "
            "as CSV, .npy, Parquet, HDF5, netCDF-4 or WAV"
        )
    if (word := _WORD.match(head)) and 2 * len(_LETTER.findall(head)) < len(head):
        raise ValueError(
            f"{file.name} begins with {word[0][:20].decode()!r}, so it has a header of a kind not "
            "read here: export its numbers as CSV, "
            f"or give the header's size with {option('offset')}"
        )
    if options.dtype is None:
        raise ValueError(
            f"the format of {file.name} is unknown: if it holds bare values, give their type, as "
            f"in {option('dtype', 'float32')}, and {option('offset')} for any header; "
            "else export its numbers as CSV"
        )
    return "raw"
