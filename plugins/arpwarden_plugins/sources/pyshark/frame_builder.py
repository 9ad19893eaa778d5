"""Rebuilds a packet that Wireshark has dissected as a frame of a link type that the decoder supports."""

from typing import Any, NamedTuple

LINKTYPE_ETHERNET = 1
LINKTYPE_RAW_IP = 101
LINKTYPE_WIFI = 105
LINKTYPE_RADIOTAP = 127

# The keys are Wireshark's layer names.
ADDRESS_FIELDS = {  # destination and source
    "eth": ("eth.dst", "eth.src"),
    "wlan": ("wlan.da", "wlan.sa"),
    "fddi": ("fddi.dst", "fddi.src"),
    "tr": ("tr.dst", "tr.src"),
    "sll": ("sll.pkttype", "sll.src.eth"),
}
ETHERTYPE_FIELDS = {"eth": "eth.type", "llc": "llc.type", "sll": "sll.etype"}
IP_ONLY_LINKS = {"raw", "null", "ppp", "chdlc", "fr", "nflog"}
COOKED_BROADCAST = "1"
LLC_HEADERS = {  # by the field and value that identify them
    ("llc.dsap", "0x42"): bytes.fromhex("4242 03"),
    ("llc.cisco_pid", "0x010b"): bytes.fromhex("aaaa 03 00000c 010b"),  # PVST+
    ("llc.cisco_pid", "0x2000"): bytes.fromhex("aaaa 03 00000c 2000"),  # CDP
}
MAX_LENGTH_FIELD = 1500


class Frame(NamedTuple):
    link_type: int
    data: bytes


# Minimal headers that the decoder counts as it would count the original frame.
ENCRYPTED_FRAME = Frame(LINKTYPE_WIFI, b"\x08\x40")
AGGREGATED_FRAME = Frame(LINKTYPE_WIFI, b"\x88" + bytes(23) + b"\x80" + bytes(7))
BAD_CHECKSUM_FRAME = Frame(LINKTYPE_RADIOTAP, bytes.fromhex("0000 0900 02000000 40"))
EMPTY_FRAME = Frame(LINKTYPE_WIFI, bytes(2))


def build_frame(layers: list[Any]) -> Frame | None:
    """Return the frame for pyshark's `layers`, or None if its link type has neither MAC addresses nor IP."""
    for index, layer in enumerate(layers):
        upper_layers = layers[index + 1 :]
        if layer.layer_name == "radiotap" and _is_flag_set(layer, "radiotap.flags.badfcs"):
            return BAD_CHECKSUM_FRAME
        if layer.layer_name in ADDRESS_FIELDS:  # the outermost, so that a payload cannot imitate another host's frame
            return _build_ethernet(layer, upper_layers)
        if layer.layer_name in IP_ONLY_LINKS and (payload := _get_payload(upper_layers)) and payload[0] >> 4 in (4, 6):
            return Frame(LINKTYPE_RAW_IP, payload)
    return None


def _build_ethernet(link_layer: Any, upper_layers: list[Any]) -> Frame:
    type_layer = link_layer
    if upper_layers and upper_layers[0].layer_name == "llc" and _get_ethertype(link_layer) is None:
        type_layer, *upper_layers = upper_layers
    if link_layer.layer_name == "wlan" and type_layer is link_layer:
        if _is_flag_set(link_layer, "wlan.qos.amsdupresent"):
            return AGGREGATED_FRAME
        is_data = link_layer.get_field("wlan.fc.type") == "2"
        return ENCRYPTED_FRAME if is_data and _is_flag_set(link_layer, "wlan.fc.protected") else EMPTY_FRAME
    destination, source = map(link_layer.get_field, ADDRESS_FIELDS[link_layer.layer_name])
    if link_layer.layer_name == "sll":  # it records only whether the destination was broadcast
        destination = "ff" * 6 if destination == COOKED_BROADCAST else None
    body = _build_body(type_layer, _get_payload(upper_layers))
    return Frame(LINKTYPE_ETHERNET, _pack_mac(destination) + _pack_mac(source) + body)


def _build_body(type_layer: Any, payload: bytes) -> bytes:
    """Return the frame from its type or length field on."""
    if (ethertype := _get_ethertype(type_layer)) is not None:
        return ethertype.to_bytes(2) + payload
    for (field, value), llc_header in LLC_HEADERS.items():
        if type_layer.get_field(field) == value:
            return min(len(llc_header + payload), MAX_LENGTH_FIELD).to_bytes(2) + llc_header + payload
    return bytes(2)


def _get_ethertype(layer: Any) -> int | None:
    text = layer.layer_name in ETHERTYPE_FIELDS and layer.get_field(ETHERTYPE_FIELDS[layer.layer_name])
    return int(text, 16) if text else None


def _get_payload(layers: list[Any]) -> bytes:
    """Return the undissected bytes. A protocol that Wireshark still dissects is not one that the decoder reads."""
    data = layers[0].get_field("data.data") if layers else None
    return bytes.fromhex(data.raw_value) if data else b""


def _pack_mac(text: str | None) -> bytes:
    return bytes.fromhex(text.replace(":", "")) if text else bytes(6)


def _is_flag_set(layer: Any, field: str) -> bool:
    return layer.get_field(field) in ("1", "True")  # depends on Wireshark's version
