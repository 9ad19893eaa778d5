# make benchmark [PARTS=replay]. `live` requires root, and so does `make benchmark-fleet`.
PARTS ?= replay small_replays flows html_report models exceptions abuse forged_senders live

.PHONY: benchmark benchmark-fleet

benchmark: .venv/dev
	for part in $(PARTS); do $(BIN)/python -m benchmarks.$$part || exit; done

benchmark-fleet: .venv/dev
	$(BIN)/python -m benchmarks.fleet
