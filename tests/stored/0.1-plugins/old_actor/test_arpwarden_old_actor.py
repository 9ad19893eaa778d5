from arpwarden import testing

import arpwarden_old_actor
from arpwarden_old_actor import OldActorActor, OldActorActorOptions


def test_it_would_block_the_attacker():
    events = testing.replay(arpwarden_old_actor, testing.spoofing())
    assert [event.action for event in events if event.action] == [f"Dry run: would block {testing.ATTACKER.mac}."]


def test_it_spares_a_suspect_that_may_be_framed_or_is_protected():
    actor = OldActorActor(OldActorActorOptions())
    assert actor.plan(testing.event(attribution="unverified")) is None
    assert actor.plan(testing.event(suspect_protected=True)) is None


def test_it_can_be_undone_twice(tmp_path):
    actor = OldActorActor(OldActorActorOptions(folder=tmp_path))
    action = actor.plan(testing.event())
    actor.apply(action)
    assert actor.holds(action)
    actor.undo(action)
    actor.undo(action)
    assert not actor.holds(action)
