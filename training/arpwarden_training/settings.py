"""The settings of a training run."""

from typing import Literal

import msgspec

DescriptorSet = Literal["none", "paper", "rolling", "shifts"]


class TrainingSettings(msgspec.Struct, frozen=True):
    """Fields are named after the options of `arpwarden train`. For None, the value is chosen from the data."""

    method: Literal["sh-iorf", "rclnet"] = "sh-iorf"
    protocol: Literal["leak-free", "paper"] = "leak-free"
    seed: int = 42
    split: Literal["time", "capture"] | None = None
    keep: tuple[str, ...] = ()  # columns to use although the audit reports them
    drop: tuple[str, ...] = ()  # columns to exclude
    false_alarm_budget: float | None = None  # maximum false positive rate
    forest: Literal["small", "paper"] | None = None
    descriptors: DescriptorSet | None = None
    window: int | None = None  # rows
    epochs: int = 20
    # For ablation studies; these have no option.
    use_class_weights: bool = True
    last_layer: Literal["cnn", "lstm", "attention"] = "attention"
    use_focal_loss: bool = True

    @property
    def is_paper_protocol(self) -> bool:
        return self.protocol == "paper"
