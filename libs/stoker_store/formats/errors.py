"""The errors of reading and writing stored values. Their messages quote no stored value."""


class StorageError(Exception):
    """A stored value cannot be read or written."""


class UnsupportedBlob(StorageError):
    """The blob may be sound, but this process lacks its encryption key or does not know its format."""
