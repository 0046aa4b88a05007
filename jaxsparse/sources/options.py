"""How to read a file. Imports nothing heavy, so that the command line can build it early."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypedDict, get_args

from jaxsparse import checks

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Format = Literal["npy", "npz", "raw", "parquet", "hdf5", "mat", "wav", "text"]
FORMATS: tuple[Format, ...] = get_args(Format)
Columns = str | int | Sequence[str | int]


class ReadKeywords(TypedDict, total=False):
    """The fields of `ReadOptions` as a function's keywords, or a whole set of them as `options`."""

    dtype: "DTypeLike | None"
    column: Columns | None
    decimal: str
    delimiter: str | None
    header: bool | None
    skip_rows: int | None
    channels: int | None
    offset: int
    format: Format | None
    stack: bool
    all_columns: bool
    options: "ReadOptions | None"


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """Settings for the readers. Each matters only to the formats that it names.

    Attributes:
        dtype: Raw binary: the type of each value, such as "float32" or ">i2".
        column: Tables: a name (in any letter case), a position counted from 1, or a pattern such
            as "ch*". Several of them, or a pattern, give channels, and "!name" leaves one out.
            `.npz`, HDF5 and MATLAB: the array.
        decimal: Text: the decimal mark, "." or ",".
        delimiter: Text: the character between cells; " " stands for any run of blanks.
            Found from the first lines when None.
        header: Text: whether the table starts with column names. Found when None.
        skip_rows: Text: the number of lines above the table. Found when None.
        channels: Raw binary: the number of interleaved channels.
        offset: Raw binary: the number of bytes before the first value.
        format: One of `FORMATS`, for a file whose suffix does not tell.
        stack: Lists, iterables and files: each item or file is one row, as for `np.stack`.
        all_columns: Tables: where several columns could be meant, take them all as channels.
    """

    dtype: "DTypeLike | None" = None
    column: Columns | None = None
    decimal: str = "."
    delimiter: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    channels: int | None = None
    offset: int = 0
    format: Format | None = None
    stack: bool = dataclasses.field(default=False, repr=False)  # no reader of a file sees it
    all_columns: bool = dataclasses.field(default=False, repr=False)  # it only lifts a refusal

    def __post_init__(self) -> None:
        if self.column is not None and not isinstance(self.column, str | int):
            object.__setattr__(self, "column", tuple(self.column) or None)
        if self.delimiter in ("\\t", "tab"):  # a tab is hard to type in a shell
            object.__setattr__(self, "delimiter", "\t")
        if self.decimal not in (".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {self.decimal!r}")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"delimiter must be one character, as in ';', got {self.delimiter!r}")
        if self.format is not None and self.format not in FORMATS:
            raise ValueError(f"format must be one of {', '.join(FORMATS)}, got {self.format!r}")
        if self.skip_rows is not None:
            checks.whole_number("skip_rows", self.skip_rows, 0)
        if self.channels is not None:
            checks.whole_number("channels", self.channels, 1)
        checks.whole_number("offset", self.offset, 0)

    @classmethod
    def of(cls, keywords: Mapping[str, object]) -> "ReadOptions":
        """Gather a function's spare keywords: the fields, or a whole set of them as `options`."""
        fields, known = dict(keywords), [field.name for field in dataclasses.fields(cls)]
        base = fields.pop("options", None) or cls()
        if not isinstance(base, cls):
            raise TypeError(f"options must be a ReadOptions, got {base!r}")
        if unknown := [name for name in fields if name not in known]:
            raise TypeError(
                f"unknown keyword {unknown[0]!r}: it is neither an argument of this function "
                f"nor a reading option ({', '.join(known)})"
            )
        return dataclasses.replace(base, **fields)  # type: ignore[arg-type]  # checked on creation

    @property
    def columns(self) -> tuple[str | int, ...]:
        """The entries of `column`, however many were given."""
        if self.column is None:
            return ()
        return (self.column,) if isinstance(self.column, str | int) else tuple(self.column)
