<!-- For /var/ossec/etc/rules/ of Wazuh 4. They expect the format eve; see docs/events.md. -->
<group name="ids,arpwarden,">

  <!-- Read from a file, the records first match the stock Suricata rules. -->
  <rule id="115570" level="3">
    <if_sid>86600, 86601</if_sid>
    <field name="arpwarden.schema" type="pcre2">^1$</field>
    <description>arpwarden: $(arpwarden.kind), $(arpwarden.event).</description>
  </rule>

  <!-- Received by syslog. Wazuh tries level 0 first and stops at the first match, so this rule precedes stock rules
       that match on text, such as 1007. It names no decoder: a missing one would stop wazuh-analysisd from starting. -->
  <rule id="115582" level="0">
    <program_name>^arpwarden$</program_name>
    <description>arpwarden: syslog messages.</description>
  </rule>

  <rule id="115571" level="3">
    <if_sid>115582</if_sid>
    <field name="arpwarden.schema" type="pcre2">^1$</field>
    <description>arpwarden: $(arpwarden.kind), $(arpwarden.event).</description>
  </rule>

  <!-- It must follow 115571: rules of equal level are tried in file order. -->
  <rule id="115583" level="3">
    <if_sid>115582</if_sid>
    <program_name>^arpwarden$</program_name>
    <description>arpwarden: message not decoded. Install arpwarden_decoders.xml, and set the syslog body to eve.</description>
  </rule>

  <!-- At most one of the remaining rules matches an event, so their order does not matter. -->
  <rule id="115572" level="12">
    <if_sid>115570, 115571</if_sid>
    <field name="alert.signature_id" type="pcre2">^1557001$</field>
    <field name="proto" type="pcre2">^ARP$</field>
    <field name="arpwarden.severity" type="pcre2">^high$</field>
    <description>arpwarden: $(arpwarden.suspect_mac) impersonates $(arpwarden.ip).</description>
    <mitre>
      <id>T1557.002</id>
    </mitre>
  </rule>

  <rule id="115573" level="14">
    <if_sid>115570, 115571</if_sid>
    <field name="alert.signature_id" type="pcre2">^1557001$</field>
    <field name="proto" type="pcre2">^ARP$</field>
    <field name="arpwarden.severity" type="pcre2">^critical$</field>
    <description>arpwarden: $(arpwarden.suspect_mac) impersonates $(arpwarden.ip), a critical device.</description>
    <mitre>
      <id>T1557.002</id>
    </mitre>
  </rule>

  <rule id="115574" level="12">
    <if_sid>115570, 115571</if_sid>
    <field name="alert.signature_id" type="pcre2">^1557001$</field>
    <field name="proto" type="pcre2">^IPv6-ICMP$</field>
    <field name="arpwarden.severity" type="pcre2">^high$</field>
    <description>arpwarden: $(arpwarden.suspect_mac) impersonates $(arpwarden.ip).</description>
    <mitre>
      <id>T1557</id>
    </mitre>
  </rule>

  <rule id="115575" level="14">
    <if_sid>115570, 115571</if_sid>
    <field name="alert.signature_id" type="pcre2">^1557001$</field>
    <field name="proto" type="pcre2">^IPv6-ICMP$</field>
    <field name="arpwarden.severity" type="pcre2">^critical$</field>
    <description>arpwarden: $(arpwarden.suspect_mac) impersonates $(arpwarden.ip), a critical device.</description>
    <mitre>
      <id>T1557</id>
    </mitre>
  </rule>

  <!-- Any other kind, including those that plugins add. -->
  <rule id="115576" level="9">
    <if_sid>115570, 115571</if_sid>
    <field name="event_type" type="pcre2">^alert$</field>
    <field name="arpwarden.test" type="pcre2">^false$</field>
    <field name="arpwarden.kind" type="pcre2">^(?!spoof$|sensor$)</field>
    <field name="arpwarden.severity" type="pcre2">^(high|critical)$</field>
    <description>arpwarden: $(alert.signature) on $(arpwarden.sensor).</description>
  </rule>

  <rule id="115577" level="7">
    <if_sid>115570, 115571</if_sid>
    <field name="event_type" type="pcre2">^alert$</field>
    <field name="arpwarden.test" type="pcre2">^false$</field>
    <field name="arpwarden.kind" type="pcre2">^(?!spoof$|sensor$)</field>
    <field name="arpwarden.severity" type="pcre2">^medium$</field>
    <description>arpwarden: $(alert.signature) on $(arpwarden.sensor).</description>
  </rule>

  <rule id="115578" level="4">
    <if_sid>115570, 115571</if_sid>
    <field name="event_type" type="pcre2">^alert$</field>
    <field name="arpwarden.test" type="pcre2">^false$</field>
    <field name="arpwarden.kind" type="pcre2">^(?!spoof$|sensor$)</field>
    <field name="arpwarden.severity" type="pcre2">^low$</field>
    <description>arpwarden: $(alert.signature) on $(arpwarden.sensor).</description>
  </rule>

  <rule id="115579" level="8">
    <if_sid>115570, 115571</if_sid>
    <field name="alert.signature_id" type="pcre2">^1557009$</field>
    <description>arpwarden: fault on sensor $(arpwarden.sensor): $(arpwarden.name).</description>
  </rule>

  <rule id="115580" level="5">
    <if_sid>115570, 115571</if_sid>
    <field name="arpwarden.event" type="pcre2">^action$</field>
    <description>arpwarden: $(arpwarden.actor): $(arpwarden.action)</description>
  </rule>

  <rule id="115581" level="0">
    <if_sid>115570, 115571</if_sid>
    <field name="arpwarden.event" type="pcre2">^heartbeat$</field>
    <description>arpwarden: heartbeat from sensor $(arpwarden.sensor).</description>
  </rule>

</group>
