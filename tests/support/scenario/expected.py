"""Compares a replay's events with a case's expected incidents. Any unexpected incident is a failure."""

from fnmatch import fnmatchcase

SEVERITIES = ["info", "low", "medium", "high", "critical"]
DISPUTE_KINDS = ["changed", "conflict"]
IDENTIFYING_FIELDS = ("ip", "vlan", "suspect_mac")


class ExpectedIncident:
    """`fields` are values of the incident's last event; a list gives alternatives."""

    def __init__(self, view, kind, required=True, count=1, at_least="info", at_most="critical", **fields):
        self.is_required = view in required if isinstance(required, list) else required
        self.kinds = _list_alternatives(kind)
        self.max_count = count
        self.fields = fields
        self.severities = SEVERITIES[SEVERITIES.index(at_least) : SEVERITIES.index(at_most) + 1]

    def __repr__(self):
        return f"{' or '.join(self.kinds)} {self.fields} {self.severities[0]}..{self.severities[-1]}"

    def allows_event(self, event):
        if "spoof" in self.kinds and event["kind"] in DISPUTE_KINDS and not self.is_required:
            return self._matches_fields(event, ["ip", "vlan"])
        is_within_severity = SEVERITIES.index(event["severity"]) <= SEVERITIES.index(self.severities[-1])
        return event["kind"] in self.kinds and is_within_severity and self._matches_fields(event, IDENTIFYING_FIELDS)

    def is_satisfied_by(self, event):
        has_kind_and_severity = event["kind"] in self.kinds and event["severity"] in self.severities
        return has_kind_and_severity and self._matches_fields(event, self.fields)

    def _matches_fields(self, event, names):
        return all(
            any(fnmatchcase(str(event[name]), str(pattern)) for pattern in _list_alternatives(self.fields[name]))
            for name in self.fields.keys() & names
        )


class Expectation:
    def __init__(self, view, spoof, other):
        self.spoofs = [ExpectedIncident(view, **{"kind": "spoof"} | entry) for entry in spoof]
        self.incidents = self.spoofs + [ExpectedIncident(view, **{"kind": DISPUTE_KINDS} | entry) for entry in other]

    def find_failures(self, events):
        """Return messages that start with `false spoof`, `missed spoof`, `missing` or `unexpected`."""
        reported = [
            event for event in events if event["event"] in ("open", "update", "close") and not event["suppressed"]
        ]
        last_events = list({event["incident"]: event for event in reported}.values())
        failures = []
        for event in reported:  # a false spoof counts even if a later event corrects it
            if event["kind"] == "spoof" and not any(spoof.allows_event(event) for spoof in self.spoofs):
                failures.append(f"false spoof: {_format_event(event)}")
        for event in last_events:
            is_allowed = _is_routine(event) or any(incident.allows_event(event) for incident in self.incidents)
            if event["kind"] != "spoof" and not is_allowed:
                failures.append(f"unexpected: {_format_event(event)}")
        for incident in self.incidents:
            if incident.is_required and not any(map(incident.is_satisfied_by, last_events)):
                failures.append(f"{'missed spoof' if incident in self.spoofs else 'missing'}: {incident}")
            if (count := sum(map(incident.allows_event, last_events))) > incident.max_count:
                failures.append(f"unexpected: {count} incidents for {incident}")
        return list(dict.fromkeys(failures))


def _is_routine(event):
    return event["kind"] == "new_device" or (event["kind"] == "new_router" and event["severity"] == "info")


def _list_alternatives(value):
    return value if isinstance(value, list) else [value]


def _format_event(event):
    return f"{event['kind']} [{event['severity']}] of {event['ip']} by {event['suspect_mac']}"
