"""The configuration of the switches that are queried by SNMP."""

from typing import Annotated, Literal

import msgspec

from arpwarden.plugin.secret import Secret

MAX_SWITCHES = 64


class Switch(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """`community` selects SNMPv2c, and `username` SNMPv3. Secrets admit `str` only for a clearer error."""

    host: Annotated[str, msgspec.Meta(min_length=1)]
    name: str | None = None
    port: Annotated[int, msgspec.Meta(ge=1, le=65_535)] = 161
    community: str | Secret | None = None
    cisco_vlans: tuple[Annotated[int, msgspec.Meta(ge=1, le=4094)], ...] = ()
    username: str | None = None
    auth_protocol: Literal["md5", "sha1", "sha224", "sha256", "sha384", "sha512"] = "sha256"
    auth_password: str | Secret | None = None
    privacy_protocol: Literal["des", "aes128", "aes192", "aes256"] = "aes128"
    privacy_password: str | Secret | None = None
    uplinks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("community", "auth_password", "privacy_password"):
            if isinstance(getattr(self, name), str):
                raise ValueError(f"'{name}' must not be written inline: give {{file: PATH}} or {{credential: NAME}}")
        if (self.community is None) == (self.username is None):
            raise ValueError("needs either 'community' for SNMPv2c, or 'username' for SNMPv3")
        if self.username is None and (self.auth_password or self.privacy_password):
            raise ValueError("'auth_password' and 'privacy_password' need a 'username'")
        if self.username is not None and self.auth_password is None:
            raise ValueError("'username' needs an 'auth_password'")
        if self.username is not None and self.cisco_vlans:
            raise ValueError("'cisco_vlans' needs a 'community': SNMPv3 contexts are not supported")
