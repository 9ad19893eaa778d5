"""RCLNet: convolutions over each row's features, LSTMs over a window of rows, and attention over their states."""

import copy
import logging
import warnings
from math import ceil
from threading import Lock

import numpy as np

# Imported first because it disables onnxruntime's telemetry, and PyTorch's exporter may import onnxruntime.
from arpwarden.model import MAX_WINDOWS_PER_BATCH, Input, Preprocessing, derived  # isort: skip

import onnx
import torch
from sklearn.metrics import average_precision_score
from torch import Tensor, nn
from tqdm import trange

from arpwarden import Column, temporal
from arpwarden_training.data.row_dataset import DatasetSplit
from arpwarden_training.settings import TrainingSettings

# The paper does not specify these two. They were chosen on validation data.
DEFAULT_WINDOW_ROWS = 10
FOCAL_GAMMA = 2
BATCH_SIZE = 64

_torch_lock = Lock()  # PyTorch's random state is global to the process, and a Dask worker has several threads


class WindowDataset:
    """The windows of `window_rows` rows that end at each sample of `split`. A window is copied only when indexed."""

    def __init__(
        self, split: DatasetSplit, inputs: list[Input], preprocessing: Preprocessing, window_rows: int
    ) -> None:
        rows = []
        is_sample = []
        for sequence in split.sequences:  # zero padding keeps a window from including the previous sequence
            scaled = preprocessing.apply(derived(sequence.features, split.columns, inputs))
            rows.append(np.pad(scaled, ((window_rows, 0), (0, 0))))
            is_sample.append(np.pad(sequence.is_sample, (window_rows, 0)))
        self._windows = temporal.windows(np.concatenate(rows), window_rows, 0)
        self._sample_indices = np.flatnonzero(np.concatenate(is_sample))
        self.feature_count = len(inputs)
        self.labels = split.labels

    def __len__(self) -> int:
        return len(self._sample_indices)

    def __getitem__(self, samples: Column | slice) -> Column:
        return np.ascontiguousarray(self._windows[self._sample_indices[samples]])


class RclNet(nn.Module):
    """`last_layer` is "attention" for the full network, or "cnn" or "lstm" to omit the later layers."""

    def __init__(self, feature_count: int, last_layer: str) -> None:
        super().__init__()
        self.last_layer = last_layer
        # A 1x3 kernel applies the paper's one-dimensional convolution to all rows of a window at once.
        self.convolutions = nn.Sequential(*_build_convolution(1, 32), *_build_convolution(32, 64))
        embedding_size = 64 * ceil(feature_count / 4)
        self.first_lstm = nn.LSTM(embedding_size, 100, batch_first=True)
        self.second_lstm = nn.LSTM(100, 50, batch_first=True)
        self.dropout = nn.Dropout(0.2)
        self.query = nn.Linear(50, 50, bias=False)
        self.key = nn.Linear(50, 50, bias=False)
        dense_input_size = embedding_size if last_layer == "cnn" else 50
        self.dense = nn.Sequential(nn.Linear(dense_input_size, 20), nn.ReLU(), nn.Linear(20, 2))

    def forward(self, windows: Tensor) -> Tensor:
        """Map `windows` of shape (batch, rows, features) to two logits each."""
        compressed = windows.sign() * windows.abs().log1p()  # robust scaling leaves outliers that saturate the gates
        embeddings = self.convolutions(compressed[:, None]).permute(0, 2, 3, 1).flatten(2)
        context: Tensor = embeddings[:, -1]
        if self.last_layer != "cnn":
            states = self.dropout(self.first_lstm(embeddings)[0])
            states = self.dropout(self.second_lstm(states)[0])
            context = self._apply_attention(states) if self.last_layer == "attention" else states[:, -1]
        logits: Tensor = self.dense(context)
        return logits

    def _apply_attention(self, states: Tensor) -> Tensor:
        """Equations 8 to 10, with the newest row's state as the query."""
        weights: Tensor = (self.key(states) * self.query(states[:, -1:])).sum(2, keepdim=True).softmax(1)
        return (weights * states).sum(1)

    def predict(self, windows: Column | WindowDataset) -> Column:
        """Return the attack probability of each window."""
        self.eval()
        batches = (
            windows[start : start + MAX_WINDOWS_PER_BATCH] for start in range(0, len(windows), MAX_WINDOWS_PER_BATCH)
        )
        with torch.no_grad():
            return np.concatenate([self(torch.tensor(batch)).softmax(1)[:, 1].numpy() for batch in batches])


def _build_convolution(input_channels: int, output_channels: int) -> list[nn.Module]:
    convolution = nn.Conv2d(input_channels, output_channels, (1, 3), padding=(0, 1))
    return [convolution, nn.MaxPool2d((1, 2), ceil_mode=True), nn.ReLU()]


def fit_network(training: WindowDataset, validation: WindowDataset, settings: TrainingSettings) -> tuple[RclNet, int]:
    """Return the network of the best epoch on `validation` (the last, under the paper protocol), and that epoch."""
    with _torch_lock:
        torch.set_num_threads(1)  # more threads are no faster at this size, and change the summation order
        torch.set_flush_denormal(True)
        torch.manual_seed(settings.seed)
        network = RclNet(training.feature_count, settings.last_layer)
        network.convolutions.to(memory_format=torch.channels_last)
        optimiser = torch.optim.Adam(network.parameters(), amsgrad=True, fused=True)
        best_network = network
        best_epoch = settings.epochs
        best_precision = -1.0
        for epoch in trange(1, settings.epochs + 1, desc="epochs", leave=False, disable=None):
            _train_epoch(network, optimiser, training, FOCAL_GAMMA if settings.use_focal_loss else 0)
            if settings.is_paper_protocol:
                continue
            precision = average_precision_score(validation.labels, network.predict(validation))
            if precision > best_precision:
                best_network = copy.deepcopy(network)
                best_epoch = epoch
                best_precision = precision
        torch.set_flush_denormal(False)
    return best_network.eval(), best_epoch


def _train_epoch(network: RclNet, optimiser: torch.optim.Optimizer, training: WindowDataset, gamma: float) -> None:
    network.train()
    labels = torch.tensor(training.labels).long()
    for batch in torch.randperm(len(training)).split(BATCH_SIZE):  # type: ignore[no-untyped-call]
        optimiser.zero_grad()
        logits = network(torch.from_numpy(training[batch.numpy()]))
        torch.autograd.backward(compute_focal_loss(logits, labels[batch], gamma))
        optimiser.step()


def compute_focal_loss(logits: Tensor, labels: Tensor, gamma: float) -> Tensor:
    """Equation 11. With a `gamma` of 0, this is the cross-entropy."""
    cross_entropy = nn.functional.cross_entropy(logits, labels, reduction="none")
    return ((1 - (-cross_entropy).exp()) ** gamma * cross_entropy).mean()


def export_network(network: RclNet, example_windows: Column) -> onnx.ModelProto:
    """`example_windows` needs at least two windows, since one would fix the batch size."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with _torch_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter warns about its own internals
        program = torch.onnx.export(
            nn.Sequential(network, nn.Softmax(1)).eval(),
            (torch.from_numpy(example_windows),),
            input_names=["features"],
            output_names=["probabilities"],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    for message in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        message.ClearField("metadata_props")  # stack traces, with the training host's paths
    return model
