<!-- For /var/ossec/etc/decoders/. It decodes events that arrive by syslog; the rules also load without it. -->
<decoder name="arpwarden">
  <program_name>^arpwarden$</program_name>
  <plugin_decoder>JSON_Decoder</plugin_decoder>
</decoder>
