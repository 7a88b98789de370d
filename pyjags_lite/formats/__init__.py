"""Data, CODA and archive files, to and from arrays."""
