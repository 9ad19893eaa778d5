"""The report's charts. Each is the data URL of an image, so that no column name can inject markup."""

import io
import warnings
from base64 import b64encode

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from arpwarden.errors import escape_control_characters
from arpwarden_training.evaluation.metrics import compute_metrics
from arpwarden_training.evaluation.results import TrainedModel
from arpwarden_training.evaluation.thresholds import FINE_GRID

BLUE = "#1f5fa8"
ORANGE = "#c46a00"
GREY = "#667085"
RED = "#b42318"
MAX_PLOTTED_FEATURES = 20
MAX_LABEL_LENGTH = 60


def plot_roc(trained: TrainedModel) -> str:
    metrics = trained.results.test
    false_positive_rates, recalls, _ = roc_curve(trained.test.labels, trained.test.scores)
    axes = _create_axes(trained, "False-alarm rate", "Recall")
    axes.plot(false_positive_rates, recalls, color=BLUE, label=f"AUC {metrics['auc']:.4f}")
    axes.plot([0, 1], [0, 1], ":", color=GREY, label="Chance")
    axes.plot(metrics["fpr"], metrics["recall"], "o", color=ORANGE, label="Selected threshold")
    axes.legend(loc="lower right")
    return _encode_data_url(axes)


def plot_precision_recall(trained: TrainedModel) -> str:
    metrics = trained.results.test
    precisions, recalls, _ = precision_recall_curve(trained.test.labels, trained.test.scores, drop_intermediate=True)
    axes = _create_axes(trained, "Recall", "Precision")
    axes.plot(recalls, precisions, color=BLUE, drawstyle="steps-post")
    axes.axhline(trained.test.labels.mean(), linestyle=":", color=GREY, label="Chance")
    axes.plot(metrics["recall"], metrics["precision"], "o", color=ORANGE, label="Selected threshold")
    axes.set_ylim(-0.03, 1.03)
    axes.legend(loc="center left")
    return _encode_data_url(axes)


def plot_threshold_sweep(trained: TrainedModel) -> str:
    miss_limit = trained.results.miss_limit
    sweep = [compute_metrics(threshold, trained.validation) for threshold in FINE_GRID]
    axes = _create_axes(trained, "Threshold", "On the validation set", width_inches=9)
    axes.plot(FINE_GRID, [metrics.f1 for metrics in sweep], color=BLUE, label="F1")
    axes.plot(FINE_GRID, [metrics.fnr for metrics in sweep], color=RED, label="Misses")
    axes.plot(FINE_GRID, [metrics.fpr for metrics in sweep], color=GREY, label="False alarms")
    axes.axhline(miss_limit, linestyle="--", color=RED, label=f"Safety limit, {miss_limit:.1%} misses")
    axes.axvline(trained.card.threshold, color=ORANGE, label=f"Selected, {trained.card.threshold:g}")
    axes.set_yscale("symlog", linthresh=0.01)  # on a linear scale, the limit would coincide with the x axis
    ticks = [0, miss_limit, 0.01, 0.03, 0.1, 0.3, 1]
    axes.set_yticks(ticks, [f"{100 * tick:g}%" for tick in ticks])
    axes.set_ylim(-0.0005, 1.2)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return _encode_data_url(axes)


def plot_importance(trained: TrainedModel) -> str:
    names = sorted(trained.importance, key=lambda name: trained.importance[name])[-MAX_PLOTTED_FEATURES:]
    labels = [escape_control_characters(name)[:MAX_LABEL_LENGTH] for name in names]
    axes = _create_axes(trained, "Gini importance", "", width_inches=9, height_inches=1 + len(names) / 4)
    axes.barh(range(len(names)), [trained.importance[name] for name in names], color=BLUE)
    axes.set_yticks(range(len(names)), labels, parse_math=False)
    return _encode_data_url(axes)


def _create_axes(
    trained: TrainedModel, x_label: str, y_label: str, width_inches: float = 4.4, height_inches: float = 3.6
) -> Axes:
    axes = Figure((width_inches, height_inches), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    if trained.card.protocol == "paper":  # in the image, so that a copied chart keeps the warning
        axes.set_title("Paper protocol", color=RED, loc="right", fontsize=9)
    return axes


def _encode_data_url(axes: Axes) -> str:
    figure = axes.get_figure(root=True)
    assert figure
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "arpwarden", "svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser renders the text with its own fonts
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()
