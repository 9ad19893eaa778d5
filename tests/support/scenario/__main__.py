"""Lists the cases that a model fails: `python -m tests.support.scenario`."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.scenario import list_cases
from tests.support.scenario.runner import CaseRunner


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("substring", nargs="?", default="", help="run only the cases whose name contains this")
    parser.add_argument("--model", type=Path, help="model file to use instead of the shipped one")
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="write the captures and configurations here")
    args = parser.parse_args()
    counts = Counter()
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = args.keep or Path(temporary_directory)
        output_directory.mkdir(parents=True, exist_ok=True)
        runner = CaseRunner(output_directory, args.model)
        for case in list_cases():
            if args.substring not in case.name:
                continue
            failures = runner.find_failures(case)
            counts["cases"] += 1
            counts.update({failure.partition(":")[0] for failure in failures} or {"passed"})
            if failures:
                print(case.name, *failures, sep="\n    ")
    print(", ".join(f"{count} {category}" for category, count in counts.most_common()))


if __name__ == "__main__":
    main()
