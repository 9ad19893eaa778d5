"""Row selection and monotonic constraints for the forest on claims. `sh_iorf` has the method itself."""

from collections.abc import Mapping

import numpy as np

from arpwarden import Column
from arpwarden_training.data.claim_dataset import ClaimDataset, select_features
from arpwarden_training.data.preprocessing import fit_feature_selection
from arpwarden_training.models.sh_iorf import (
    EQUAL_WEIGHTS,
    PAPER_PARAMETERS,
    FittedForest,
    compute_class_weights,
    fit_forest,
)

# The agent's memory and start-up time grow with the number of leaves.
SMALL_PARAMETERS = PAPER_PARAMETERS | {"n_estimators": 70, "max_leaf_nodes": 800, "max_features": 0.22}
MAX_BOOTSTRAP_ROWS = 60_000
TREES_PER_STAGE = 10
ERROR_EMPHASIS = 3  # a row's sampling weight is `exp(ERROR_EMPHASIS * error)`, where the error is from 0 to 1
INTERCEPTION_WEIGHT = 3  # relayed packets are all that a gateway sees of a one-way attack, so a miss costs more
PILOT_PARAMETERS = {"n_estimators": 16, "max_leaf_nodes": 1000, "max_features": "sqrt"}
EXCLUDED_FEATURES = ("resolved_before_claim", "has_scanned")  # an attacker can omit these frames at no cost
MAX_PILOT_ROWS_PER_CASE = 2
MAX_ROWS_PER_CASE = 12
MAX_INFORMATIVE_ROWS_PER_CASE = 8
ALWAYS_KEEP_SCORE = 0.5  # below this pilot score, the probability of keeping a benign row is proportional to its score
MIN_KEEP_PROBABILITY = 0.04
MIN_ATTACK_SCORE = 0.3  # a row of an attack needs this pilot score, or `MIN_ATTACK_FRAMES`
MIN_ATTACK_FRAMES = 10
EVIDENCE_FEATURES = ("assertion_frame_count", "relayed_packet_count", "duplicate_reply_count")
RACE_WEIGHT = 4  # in frames; a reply race needs a request, so it is rare
PRIORITY_NOISE = 0.6  # varies the rows that are selected from similar attacks
FRAME_COUNT_WEIGHT = 0.2  # of the logarithm of a row's frame count, in its priority


def fit_claims_forest(
    training: ClaimDataset, validation: ClaimDataset, directions: Mapping[str, int], size: str, seed: int
) -> FittedForest:
    """Fit a forest of `size` "small" or "paper". A small one obeys the monotonic constraints `directions`."""
    rng = np.random.default_rng(seed)
    names = list(directions)
    sample = subsample_rows(training, rng.random(len(training.features)), MAX_PILOT_ROWS_PER_CASE)
    sample.features[:, [names.index(name) for name in EXCLUDED_FEATURES]] = 0  # constant columns are pruned
    selection = fit_feature_selection(sample.features, names)
    parameters = PAPER_PARAMETERS
    if size == "small":
        parameters = SMALL_PARAMETERS | {"monotonic_cst": [directions[name] for name in selection.names]}
    pilot_parameters = parameters | PILOT_PARAMETERS
    pilot_forest = fit_forest(selection, sample.features, sample.labels, pilot_parameters, EQUAL_WEIGHTS, seed)
    training = _select_informative_rows(training, pilot_forest, rng)
    class_weights = compute_class_weights(_select_informative_rows(validation, pilot_forest, rng).labels)
    if size != "small":
        return fit_forest(selection, training.features, training.labels, parameters, class_weights, seed)
    first_parameters = parameters | {
        "n_estimators": TREES_PER_STAGE,
        "max_samples": min(len(training.features), MAX_BOOTSTRAP_ROWS),
    }
    forest = fit_forest(selection, training.features, training.labels, first_parameters, class_weights, seed)
    _add_trees_for_errors(forest, training, parameters["n_estimators"])
    return forest


def _add_trees_for_errors(forest: FittedForest, dataset: ClaimDataset, tree_count: int) -> None:
    """Grow `forest` to `tree_count` trees in stages, each of which favours the rows that the earlier ones misjudge."""
    inputs = forest.selection.transform(dataset.features)
    labels = dataset.labels.astype(int)
    is_explicit, intercepted = select_features(dataset.features, ["is_explicit_claim", "intercepted_packet_count"]).T
    costs = np.where(dataset.labels & (is_explicit == 0) & (intercepted > 0), INTERCEPTION_WEIGHT, 1)
    for stage_end in range(2 * TREES_PER_STAGE, tree_count + 1, TREES_PER_STAGE):
        errors = np.abs(labels - forest.predict(inputs).round(6))
        forest.estimator.set_params(n_estimators=stage_end, oob_score=False)
        forest.estimator.fit(inputs, labels, sample_weight=costs * np.exp(ERROR_EMPHASIS * errors))


def _select_informative_rows(dataset: ClaimDataset, pilot: FittedForest, rng: np.random.Generator) -> ClaimDataset:
    """Select the rows of each attack that have the most evidence, and the hardest rows of each benign claim.

    One row suffices to identify an attacker. An attack's first rows often equal benign ones, and would teach the
    forest to flag those. Its later rows are kept even if `pilot` misses them, since they are what is left to learn.
    """
    scores = pilot.score(dataset.features)
    is_attack = dataset.labels
    assertions, relayed_packets, races = select_features(dataset.features, EVIDENCE_FEATURES).T
    log_frame_counts = np.max([assertions, relayed_packets, np.log1p(RACE_WEIGHT * races)], axis=0)
    has_evidence = (scores > MIN_ATTACK_SCORE) | (log_frame_counts >= np.log(MIN_ATTACK_FRAMES))
    # Easy benign rows would dominate the class weights.
    is_sampled = rng.random(len(scores)) < np.maximum(scores / ALWAYS_KEEP_SCORE, MIN_KEEP_PROBABILITY)
    attack_priorities = scores + FRAME_COUNT_WEIGHT * log_frame_counts + PRIORITY_NOISE * rng.random(len(scores))
    rows = _select_top_rows(dataset, np.where(is_attack, attack_priorities, scores), MAX_INFORMATIVE_ROWS_PER_CASE)
    return dataset.select_rows(rows[np.where(is_attack, has_evidence, is_sampled)[rows]])


def subsample_rows(dataset: ClaimDataset, priorities: Column, max_rows: int = MAX_ROWS_PER_CASE) -> ClaimDataset:
    """Keep the `max_rows` rows of highest priority in each case, so that long cases do not dominate."""
    return dataset.select_rows(_select_top_rows(dataset, priorities, max_rows))


def _select_top_rows(dataset: ClaimDataset, priorities: Column, max_rows: int) -> Column:
    order = np.lexsort((-priorities, dataset.case_indices))
    case_indices = dataset.case_indices[order]
    rank_in_case = np.arange(len(order)) - case_indices.searchsorted(case_indices)
    return np.sort(order[rank_in_case < max_rows])
