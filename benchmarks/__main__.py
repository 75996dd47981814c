"""Run Teletensor and its peers side by side, check their results, and report the medians."""

import argparse
import importlib
from pathlib import Path

from benchmarks import report

PARTS = (
    "remote",
    "distant",
    "neighbours",
    "spilling",
    "compute",
    "numpy_programs",
    "pytorch",
    "collective",
    "scaling",
    "dask_arrays",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu, torch-cpu or cuda:N")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="the folder for the table and the chart")
    options = parser.parse_args()

    rows = []
    for part in options.only:
        for row in importlib.import_module(f"benchmarks.{part}").run(options.device, options.repeats):
            print(f"{row.workload}: {row.system}: {report.figure(row.median)} {row.unit}", flush=True)
            rows.append(row)
    report.write(rows, options.device, options.out)
    print(f"\n{report.table(rows)}\n\nWritten to {options.out}")


if __name__ == "__main__":
    main()
