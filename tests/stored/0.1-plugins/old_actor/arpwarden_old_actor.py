from pathlib import Path

from arpwarden import Action, Actor, Event, Options, hookimpl

ARPWARDEN_API = 1


class OldActorActorOptions(Options):
    """What the configuration may say under `responders: {old_actor: ...}`."""

    folder: Path = Path("/var/lib/arpwarden/old_actor")


class OldActorActor(Actor):
    """Keeps a file for each suspect while its attack lasts, in place of a call to your switch or NAC."""

    options: OldActorActorOptions

    def plan(self, event: Event) -> Action | None:
        # A MAC can be forged to frame a device, so block only one that is corroborated and may be blocked.
        is_sure = event.kind == "spoof" and event.attribution == "corroborated"
        if not is_sure or event.suspect_protected or not event.suspect_mac:
            return None
        return Action(f"block {event.suspect_mac}", {"mac": event.suspect_mac})

    def apply(self, action: Action) -> str:
        self.options.folder.mkdir(parents=True, exist_ok=True)
        self._file(action).touch()
        return f"Listed {action.details['mac']} in {self.options.folder}."

    def holds(self, action: Action) -> bool:
        return self._file(action).exists()

    def undo(self, action: Action) -> None:
        self._file(action).unlink(missing_ok=True)

    def _file(self, action: Action) -> Path:
        return self.options.folder / action.details["mac"]


@hookimpl
def arpwarden_responder() -> type[Actor]:
    return OldActorActor
