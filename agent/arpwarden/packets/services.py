"""Names of the network services that matter in a hospital, by IP protocol and server port."""

from typing import NamedTuple

TCP = 6
UDP = 17
PROTOCOL_NAMES = {1: "icmp", TCP: "tcp", UDP: "udp", 58: "icmpv6"}


class Service(NamedTuple):
    name: str
    is_unencrypted: bool  # as it is usually deployed on that port


_UNENCRYPTED = {
    (TCP, 21): "FTP",
    (TCP, 23): "Telnet",
    (TCP, 25): "SMTP",
    (TCP, 53): "DNS",
    (TCP, 80): "HTTP",
    (TCP, 102): "S7",
    (TCP, 104): "DICOM",
    (TCP, 139): "SMB",
    (TCP, 389): "LDAP",
    (TCP, 445): "SMB",
    (TCP, 502): "Modbus",
    (TCP, 515): "LPD",
    (TCP, 554): "RTSP",
    (TCP, 631): "IPP",
    (TCP, 1433): "SQL Server",
    (TCP, 1883): "MQTT",
    (TCP, 2575): "HL7",
    (TCP, 4242): "DICOM",
    (TCP, 4712): "IEEE C37.118",
    (TCP, 5900): "VNC",
    (TCP, 6661): "HL7",  # the default of Mirth Connect
    (TCP, 8080): "HTTP",
    (TCP, 9100): "Raw printing",
    (TCP, 11112): "DICOM",
    (UDP, 53): "DNS",
    (UDP, 67): "DHCP",
    (UDP, 69): "TFTP",
    (UDP, 123): "NTP",
    (UDP, 137): "NBNS",
    (UDP, 161): "SNMP",
    (UDP, 514): "Syslog",
    (UDP, 5060): "SIP",
    (UDP, 5683): "CoAP",
    (UDP, 24105): "IntelliVue data export",
    (UDP, 47808): "BACnet",
}
_ENCRYPTED = {
    (TCP, 22): "SSH",
    (TCP, 88): "Kerberos",
    (TCP, 443): "HTTPS",
    (TCP, 636): "LDAP over TLS",
    (TCP, 853): "DNS over TLS",
    (TCP, 2762): "DICOM over TLS",
    (TCP, 3389): "RDP",
    (TCP, 8443): "HTTPS",
    (TCP, 8883): "MQTT over TLS",
    (UDP, 443): "QUIC",
}
SERVICES = {
    **{key: Service(name, is_unencrypted=True) for key, name in _UNENCRYPTED.items()},
    **{key: Service(name, is_unencrypted=False) for key, name in _ENCRYPTED.items()},
}
