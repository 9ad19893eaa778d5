"""Models and detectors that use the claim feature names of release 0.1 work unedited."""

import numpy as np
import pytest

from arpwarden import Detector, InputError, temporal
from arpwarden.config.loader import load_config
from arpwarden.engine.pipeline import Pipeline
from arpwarden.model import Model
from arpwarden.plugin.registry import PluginConfig
from arpwarden_plugins.detectors.forest import SHIPPED_MODEL
from arpwarden_plugins.extractors.claims import Claims
from tests.support import onnx_graphs, wire
from tests.support.environment import ROOT

# The columns that release 0.1 wrote, in order.
OLD_NAMES = """
    pressure duplicity sure_pushes side_pushes hijacks interception intrusion harassment theft push_share push_lead
    insistence defiance lag announcements requests answers sole_answers stated uses unicast opened_unicast whispers
    peers foreign_source sent_by_rival shares_source follows_pusher impossible_mac probed lease looked_up age ipv6
    has_own_address own_address_after keeps_own_address two_faced addresses other_disputes other_pushes mutual
    denials swept routed_before routed_since advertises device_age has_rival rival_seniority rival_after rival_alive
    rival_used_after rival_heard_after rival_unmoved rival_asked rival_stated rival_lag rival_defiance
    rival_answered_alone rival_shares_own rival_pushes rival_announcements rival_has_own_address rival_other_claims
    rival_routes rival_advertises races turns claimants newcomers returned took_routing relays relay_decrements
    relay_prefix diversions origin_age origin_after origin_obeys passes_on relays_owner listener_heard deafness
    others_pushing others_answering sensor_age rate_momentum rate_mean rate_std rate_variation gap_mean gap_std
    gap_acceleration
""".split()  # noqa: SIM905


class RecordingDetector(Detector):
    extractor = "claims"
    threshold = 0.5

    def __init__(self, model, features):
        super().__init__()
        self.model = model
        self.features = features
        self.batches = []

    def score(self, features):
        self.batches.append(features)
        return np.zeros(len(features))


def test_each_old_name_selects_the_same_column(tmp_path):
    old = RecordingDetector("old", OLD_NAMES)
    leading_names = list(Claims.features)[: len(OLD_NAMES) - len(temporal.NAMES)]
    current = RecordingDetector("current", [*leading_names, *temporal.NAMES])
    (tmp_path / "capture").write_bytes(wire.build_pcap(wire.ATTACK))
    source = PluginConfig("source", "pcap").start()
    list(Pipeline(load_config(None), [old, current]).replay(source, [str(tmp_path / "capture")], pytest.fail, int))
    assert np.vstack(old.batches).any()
    np.testing.assert_array_equal(np.vstack(old.batches), np.vstack(current.batches))


def test_old_names_are_not_reused():
    assert set(Claims.renamed_features).isdisjoint(Claims.features)


def test_unknown_feature_is_rejected():
    with pytest.raises(InputError, match=r"needs features that 'claims' lacks: absent$"):
        Pipeline(load_config(None), [RecordingDetector("old", ["pressure", "absent"])])


def test_model_with_old_names_detects_attack(replay, tmp_path):
    model = onnx_graphs.build_forest(extractor="claims", features=["pressure", "has_rival"])
    (tmp_path / "old.onnx").write_bytes(model.SerializeToString())
    (incident,) = replay(wire.ATTACK, config="detectors: {forest: {model: old.onnx}}").get_incidents("spoof")
    assert incident["suspect_mac"] == wire.LAPTOP
    assert incident["model"].startswith("old:")


def test_model_trained_by_release_0_1_detects_attack(replay):
    path = ROOT / "tests/stored/0.1/model.onnx"
    assert set(Model(path).card.features) & set(Claims.renamed_features)
    (incident,) = replay(wire.ATTACK, config=f"detectors: {{forest: {{model: {path}}}}}").get_incidents("spoof")
    assert incident["suspect_mac"] == wire.LAPTOP


def test_shipped_model_uses_current_names():
    assert set(Model(SHIPPED_MODEL, is_trusted=True).card.features) <= set(Claims.features)
