"""The pipeline for tables of feature rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from arpwarden.addresses import parse_host
from arpwarden.config.loader import HOSTS_EXTRACTOR, Config
from arpwarden.engine.anomalies import find_outliers
from arpwarden.engine.column_mapping import match_columns
from arpwarden.engine.pipeline import Pipeline
from arpwarden.engine.scoring import DetectorOutput, Scorer, ScoringStats, resolve_feature_names
from arpwarden.events import Event
from arpwarden.findings import Moment, Observation
from arpwarden.packets import SECOND, Segment
from arpwarden.plugin.base import Detector, Source
from arpwarden.tables import Table, TableSource

ENDPOINT_COLUMNS = ("Source IP", "Destination IP")
TIME_COLUMN = "Timestamp"


class TableScorer:
    """Runs one detector on the chunks of one file."""

    def __init__(self, detector: Detector, first_chunk: Table, stats: ScoringStats) -> None:
        features = resolve_feature_names(detector)
        empty_headings = first_chunk.empty(match_columns(features, first_chunk.headings))
        self._scorer = Scorer(detector, first_chunk.headings, first_chunk.file, stats, empty_headings)
        known_columns = match_columns([*features, *detector.ignores], first_chunk.headings)
        stats.repairs += Counter({"columns dropped": len(first_chunk.headings) - len(known_columns)})

    def score(self, chunk: Table) -> DetectorOutput:
        return DetectorOutput(self._scorer.detector, self._scorer.score(chunk.features(self._scorer.matched_columns)))


class TablePipeline(Pipeline):
    """Each row counts as a second, so an incident closes after `quiet_seconds` rows without an anomaly."""

    def __init__(self, config: Config, detectors: Sequence[Detector]) -> None:
        super().__init__(config, [])
        # The default detector of scans and floods is always configured, but a table has no packets for it.
        self._detectors = [detector for detector in detectors if detector.extractor != HOSTS_EXTRACTOR] or detectors

    def replay(
        self, source: Source, files: Sequence[str], warn: Callable[[str], None], progress: Callable[[int], object]
    ) -> Iterator[Event]:
        assert isinstance(source, TableSource)
        last_time = 0
        for chunk in (chunk for file in files for chunk in source.tables(file, progress)):
            if not chunk.start:
                scorers = [TableScorer(detector, chunk, self.scoring_stats) for detector in self._detectors]
                headings = match_columns([*ENDPOINT_COLUMNS, TIME_COLUMN], chunk.headings)
            describe_row = partial(_describe_row, chunk, headings, self.scoring_stats.rows)
            yield from self._correlate(find_outliers([scorer.score(chunk) for scorer in scorers], describe_row))
            last_time = describe_row(len(chunk) - 1).at.time
            self.scoring_stats.rows += len(chunk)
            self.scoring_stats.repairs += chunk.repairs
        yield from self.incidents.advance(self.scoring_stats.rows * SECOND)
        yield from self.incidents.close_all("end of capture", last_time)


def create_pipeline(source: Source, config: Config, detectors: Sequence[Detector]) -> Pipeline:
    """Return the pipeline for the kind of input that `source` provides."""
    return (TablePipeline if isinstance(source, TableSource) else Pipeline)(config, detectors)


def _describe_row(chunk: Table, headings: Mapping[str, str], earlier_row_count: int, row: int) -> Observation:
    """Only the addresses and the time are read from a row, since other cells may hold patient data."""
    clock = (earlier_row_count + row + 1) * SECOND
    time = clock
    hosts: tuple[int, ...] = ()
    with suppress(KeyError, ValueError):
        hosts = tuple(parse_host(chunk.text(headings[column], row)) for column in ENDPOINT_COLUMNS)
    with suppress(KeyError, ValueError):
        timestamp = datetime.fromisoformat(chunk.text(headings[TIME_COLUMN], row))
        time = round(timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp() * SECOND)
    number = chunk.start + row + 1
    return Observation(Moment(number, time, clock), Segment(), hosts, f"Row {number:,} looks like an attack.")
