from arpwarden import Event, Options, Responder, hookimpl

ARPWARDEN_API = 1


class OldResponderResponderOptions(Options):
    """What the configuration may say under `responders: {old_responder: ...}`."""

    prefix: str = "old_responder"


class OldResponderResponder(Responder):
    """Prints the suspect of each spoof."""

    options: OldResponderResponderOptions

    def __init__(self, options: OldResponderResponderOptions) -> None:
        super().__init__(options)
        self._told: set[str] = set()

    def handle(self, event: Event) -> None:
        # An incident has many events, and one that opened as another kind can become a spoof in an update.
        if event.event == "close":
            self._told.discard(event.incident)
        elif event.kind == "spoof" and event.event != "action" and event.incident not in self._told:
            self._told.add(event.incident)
            print(f"{self.options.prefix}: {event.suspect_mac} impersonates {event.ip}", flush=True)


@hookimpl
def arpwarden_responder() -> type[Responder]:
    return OldResponderResponder
