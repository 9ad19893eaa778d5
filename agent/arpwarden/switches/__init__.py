"""Finds the switch port of a suspect, from the local bridge and by SNMP."""
