"""Data, CODA and archive files, to and from arrays."""

from pyjags_lite.formats.archive import read_archive, write_archive
from pyjags_lite.formats.coda import Coda, Trace, read_coda, write_coda, write_traces
from pyjags_lite.formats.dump import write_dump
from pyjags_lite.formats.files import read_data, read_value_sets, read_values
from pyjags_lite.formats.inputs import as_values
from pyjags_lite.formats.values import Values

__all__ = [
    "Coda",
    "Trace",
    "Values",
    "as_values",
    "read_archive",
    "read_coda",
    "read_data",
    "read_value_sets",
    "read_values",
    "write_archive",
    "write_coda",
    "write_dump",
    "write_traces",
]
