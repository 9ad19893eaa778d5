"""python -m benchmarks.papers DATA_DIRECTORY CACHE_DIRECTORY OUTPUT"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import msgspec

from arpwarden import InputError
from arpwarden.replay.cluster import use_dask_cluster
from arpwarden_training.evaluation.results import TrainingResults
from arpwarden_training.parallel import run_jobs
from benchmarks.papers.report import render_report
from benchmarks.papers.studies import PATTERNS_BY_DATASET, STUDIES, get_cache_path, load_dataset, run_and_cache_study

FIRST_SEED = 42


def parse_arguments() -> Namespace:
    parser = ArgumentParser()
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("cache_directory", type=Path, help="stores each run's results, so that a job can be resumed")
    parser.add_argument("output", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--scheduler", help="address of a Dask scheduler")
    parser.add_argument("--cached-only", action="store_true", help="write the output from the cached runs alone")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    data_directory = args.data_directory.resolve()
    cache_directory = args.cache_directory.resolve()
    datasets = {name: load_dataset(data_directory, name) for name in PATTERNS_BY_DATASET}
    cache_directory.mkdir(parents=True, exist_ok=True)
    cache_paths = {
        (study, seed): get_cache_path(data_directory, cache_directory, study, seed)
        for seed in range(FIRST_SEED, FIRST_SEED + args.seeds)
        for study in STUDIES
    }
    if not args.cached_only:
        jobs = [(data_directory, study, seed, path) for (study, seed), path in cache_paths.items() if not path.exists()]
        with use_dask_cluster(args.scheduler):
            run_jobs(run_and_cache_study, jobs, "runs")
    runs: dict[str, list[TrainingResults]] = {study: [] for study in STUDIES}
    for (study, _), path in cache_paths.items():
        if path.exists():
            runs[study].append(msgspec.json.decode(path.read_bytes(), type=TrainingResults))
    args.output.write_text(render_report(datasets, runs), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
