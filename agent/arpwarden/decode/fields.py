"""Types of the network-order fields that several protocols share."""

import numpy as np

from arpwarden.headers import layout

UINT8 = np.dtype("u1")
UINT16 = np.dtype(">u2")
UINT32 = np.dtype(">u4")
IPV6_ADDRESS = layout(16, prefix=(0, ">i8"), ip=(8, ">i8"))
MAC_MASK = (1 << 48) - 1  # for a MAC that is read as the last six bytes of a 64-bit field
