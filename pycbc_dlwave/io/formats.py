"""Open a file as bytes, and tell from the first of them what it appears to be."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer
import h5py

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import kind_of

FRAME = "a GWF frame file"
HDF5 = "an HDF5 file"
NPY = "a NumPy array"
WAV = "a WAV sound file"
LIGO_LW = "a LIGO_LW XML document"
JSON = "JSON text"
BINARY = "binary data"
HEAD_BYTES = 2**16
"""The start of a file, which tells its format and its encoding."""

_SIGNATURES = {
    FRAME: rb"IGWD\0",
    HDF5: rb"\x89HDF",
    NPY: rb"\x93NUMPY",
    WAV: rb"RIFF....WAVE",
    "an image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP",
    "a PDF document": rb"%PDF-",
    "a zip archive (as .npz, .xlsx and .keras files are)": rb"PK\x03\x04",
    "a tar archive": rb".{257}ustar",
    "a bzip2, xz or Zstandard archive": rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "an old Excel or Word document": rb"\xd0\xcf\x11\xe0",
    "a FITS file": rb"SIMPLE  =",
    "a MATLAB file": rb"MATLAB \d",
    "a Python pickle": rb"\x80[\x02-\x05]",
    "an SQLite database": rb"SQLite format",
    "a Git LFS pointer (`git lfs pull` fetches the file itself)": rb"version \S+git-lfs",
    LIGO_LW: rb"\s*(<.*)?<(!DOCTYPE )?LIGO_LW",
    "an HTML page (as a failed download leaves)": rb"(?i)\s*(<.*)?<(!doctype html|html|head|body)",
    "an XML document": rb"\s*<\?xml",
    JSON: rb'\s*(\[\s*)?\{\s*"',
}
"""Patterns of the first bytes. The first that matches names the file."""
_SIGNATURE_BYTES = 1024
_GZIP_MAGIC = b"\x1f\x8b"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "latin_1"]
"""Latin-1 stands for every other encoding, since they all spell numbers as ASCII does."""
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08]")


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    """Open a file for reading, through gzip if it is compressed."""
    with path.open("rb") as raw:
        is_gzip = raw.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC)
        try:
            yield gzip.GzipFile(fileobj=raw) if is_gzip else raw
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path} is truncated or damaged: {error}") from None


def find_encoding(content: bytes) -> str:
    """Return the encoding of text, from its start."""
    head = content[:HEAD_BYTES]
    guess = charset_normalizer.from_bytes(head, threshold=1.0, cp_isolation=_ENCODINGS).best()
    return guess.encoding if guess else "latin_1"


def decode(content: bytes) -> str:
    """Return bytes as text, without any byte-order mark."""
    return content.decode(find_encoding(content), errors="replace").removeprefix("\ufeff")


def read_head(path: Path) -> str:
    """Return the start of a text file."""
    with open_bytes(path) as stream:
        return decode(stream.read(HEAD_BYTES))


def identify_format(path: Path) -> str:
    """Return what a file appears to be, such as "an image", or "" for plain text.

    The words complete "the file is ...". A gzipped file goes by its content, except for the
    binary formats that cannot be read in that state.
    """
    if h5py.is_hdf5(path):
        kind = kind_of(path)
        return f"a pycbc_dlwave {kind} file" if kind else HDF5
    with open_bytes(path) as stream:
        head = stream.read(HEAD_BYTES)
    found = _match_signature(head)
    if isinstance(stream, gzip.GzipFile) and found in (FRAME, HDF5, NPY, WAV):
        return f"{found} inside gzip (unpack it first)"
    return found


def _match_signature(head: bytes) -> str:
    start = head.removeprefix(codecs.BOM_UTF8)[:_SIGNATURE_BYTES]
    for name, signature in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return name
    return BINARY if _CONTROL_CHARACTER.search(decode(head)) else ""


def wrong_format(path: Path, found: str, wanted: str, advice: str) -> InputError:
    """Return the error for a file that is ``found``, given where ``wanted`` is needed."""
    return InputError(f"{path} appears to be {found}, not {wanted}; {advice}")
