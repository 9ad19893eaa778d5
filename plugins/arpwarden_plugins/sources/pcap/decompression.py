"""Decompression, with limits on the time and memory that a small file can cost."""

import sys
from importlib import import_module
from io import BufferedIOBase, BufferedReader
from typing import Any

DECOMPRESSORS = {  # module name by magic number
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ": "lzma",
    b"\x28\xb5\x2f\xfd": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
    b"\x04\x22\x4d\x18": "lz4.frame",
}
MAX_COMPRESSION_RATIO = 1000
RATIO_EXEMPT_BYTES = 64 << 20
MAX_DICTIONARY_BYTES = 128 << 20  # equals the default limit of Zstandard
READ_BYTES = 1 << 16


class DecompressionLimitError(Exception):
    """The message is a predicate whose subject is the file name."""


class CountingReader:
    """Counts the bytes read from `file`, which can be a pipe and so lack `tell`."""

    def __init__(self, file: BufferedReader) -> None:
        self._file = file
        self.byte_count = 0

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self.byte_count += len(data)
        return data


class DecompressingReader(BufferedIOBase):
    """Decompresses `file` with the module `module_name`, and enforces `MAX_COMPRESSION_RATIO`."""

    def __init__(self, file: BufferedReader, module_name: str) -> None:
        self._input = CountingReader(file)
        self._output = XzReader(self._input) if module_name == "lzma" else import_module(module_name).open(self._input)
        self._output_bytes = 0

    def read1(self, size: int = -1, /) -> bytes:
        if self._output_bytes > RATIO_EXEMPT_BYTES + MAX_COMPRESSION_RATIO * self._input.byte_count:
            raise DecompressionLimitError(
                f"decompresses to more than the limit of {MAX_COMPRESSION_RATIO:,} times its size"
            )
        data: bytes = self._output.read1(size)
        self._output_bytes += len(data)
        return data


class XzReader:
    """Like `lzma.open`, which has no memory limit and would allocate a dictionary of up to 4 GiB."""

    def __init__(self, compressed: CountingReader) -> None:
        self._input = compressed
        self._decompressor = self._create_decompressor()

    def read1(self, size: int) -> bytes:
        while True:
            compressed = b""
            if self._decompressor.eof:  # padding and further streams can follow
                compressed = self._decompressor.unused_data.lstrip(b"\0")
                while not compressed and (chunk := self._input.read(READ_BYTES)):
                    compressed = chunk.lstrip(b"\0")
                if not compressed:
                    return b""
                self._decompressor = self._create_decompressor()
            elif self._decompressor.needs_input and not (compressed := self._input.read(READ_BYTES)):
                raise EOFError
            if data := self._decompressor.decompress(compressed, size):
                return bytes(data)

    @staticmethod
    def _create_decompressor() -> Any:
        import lzma

        return lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=MAX_DICTIONARY_BYTES + (1 << 20))
