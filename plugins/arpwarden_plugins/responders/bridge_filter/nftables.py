"""Runs nftables commands through libnftables."""

import ctypes
import re
import secrets
import weakref
from collections.abc import Sequence

from arpwarden import InputError
from arpwarden_plugins.responders.bridge_filter.rules import Table

LIBRARY_NAME = "libnftables.so.1"


class Nftables:
    """Holds one netlink socket. When it closes, the kernel deletes the tables created with `flags owner`."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL(LIBRARY_NAME)
        except OSError:
            raise InputError(f"bridge_filter needs {LIBRARY_NAME}; install the package libnftables1") from None
        self._library.nft_ctx_new.restype = ctypes.c_void_p
        self._library.nft_ctx_get_output_buffer.restype = ctypes.c_char_p
        self._library.nft_ctx_get_error_buffer.restype = ctypes.c_char_p
        self._context: ctypes.c_void_p | None = None

    def run(self, script: str) -> str:
        """Run `script` as one transaction, and return its output. Raises `OSError`."""
        context = self._get_context()
        status = self._library.nft_run_cmd_from_buffer(context, script.encode())
        output: str = self._library.nft_ctx_get_output_buffer(context).decode()
        error: str = self._library.nft_ctx_get_error_buffer(context).decode()
        if status:
            raise OSError("nftables: " + error.partition("\n")[0])
        return output

    def _get_context(self) -> ctypes.c_void_p:
        if self._context is None:
            self._context = ctypes.c_void_p(self._library.nft_ctx_new(0))
            self._library.nft_ctx_buffer_output(self._context)
            self._library.nft_ctx_buffer_error(self._context)
            weakref.finalize(self, self._library.nft_ctx_free, self._context)
        return self._context


class TableSet:
    """The tables of one action. No other process can modify them, and `nft flush ruleset` skips them."""

    def __init__(self, nftables: Nftables, tables: Sequence[Table]) -> None:
        self.tables = tables
        self._nftables = nftables
        self._name = f"arpwarden_{secrets.token_hex(6)}"
        nftables.run("".join(f"table {family} {self._name} {{\nflags owner\n{body}\n}}\n" for family, body in tables))

    def read_counter(self, name: str) -> int:
        """Return the packet count of a counter in the first table."""
        output = self._nftables.run(f"list counter {self.tables[0].family} {self._name} {name}")
        return int(re.findall(r"packets (\d+)", output)[0])

    def delete(self) -> None:
        self._nftables.run("".join(f"delete table {table.family} {self._name}\n" for table in self.tables))
