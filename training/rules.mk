# PyTorch is not in the lock file, whose hashes would allow only the CUDA build, of several gigabytes. For the CPU build,
# set TORCH_OPTIONS to `--extra-index-url https://download.pytorch.org/whl/cpu`.
TORCH := torch==2.16.0 onnxscript==0.7.2
DATA ?= ../shared/tables
SEEDS ?= 5

.PHONY: papers host-models

lint test: .venv/torch

papers: .venv/torch
	$(BIN)/python -m benchmarks.papers "$(DATA)" build/papers docs/papers.md --seeds $(SEEDS) \
		$(if $(PARTIAL),--cached-only) $(SCHEDULER:%=--scheduler %)

host-models: .venv/torch
	$(BIN)/python -m arpwarden_training.hosts training/recordings

.venv/torch: training/rules.mk .venv/dev
	$(BIN)/pip install --quiet $(TORCH_OPTIONS) $(TORCH)
	@touch $@
