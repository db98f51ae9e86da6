"""Tell from a file's first bytes what it appears to be."""

import gzip
import re
import zlib
from pathlib import Path

import h5py

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import kind_of

FRAME = "a GWF frame file"
HDF5 = "an HDF5 file"
NPY = "a NumPy array"
WAV = "a WAV sound file"
LIGO_LW = "a LIGO_LW XML document"
HEAD_BYTES = 1024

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
    "JSON text": rb'\s*(\[\s*)?\{\s*"',
}
"""Patterns of the first bytes. The first that matches names the file."""
_UTF8_MARK = b"\xef\xbb\xbf"


def identify_format(path: Path) -> str:
    """Return what a file appears to be, such as "an image", or "" for plain or unknown content.

    The words complete "the file is ...". A gzipped file goes by its content, except for the
    binary formats that cannot be read in that state.
    """
    if h5py.is_hdf5(path):
        kind = kind_of(path)
        return f"a pycbc_dlwave {kind} file" if kind else HDF5
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head.startswith(b"\x1f\x8b"):
        return _match_signature(head)
    try:
        with gzip.open(path) as file:
            found = _match_signature(file.read(HEAD_BYTES))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None
    return f"{found} inside gzip (unpack it first)" if found in (FRAME, HDF5, NPY, WAV) else found


def _match_signature(head: bytes) -> str:
    head = head.removeprefix(_UTF8_MARK)
    matches = (name for name, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL))
    return next(matches, "")


def wrong_format(path: Path, found: str, wanted: str, advice: str) -> InputError:
    """Return the error for a file that is ``found``, given where ``wanted`` is needed."""
    return InputError(f"{path} appears to be {found}, not {wanted}; {advice}")
