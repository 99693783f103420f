"""Times every operation against its baselines."""

import dataclasses
import importlib
import json
import platform
import re
from pathlib import Path

import torch
from benchmarks.timing import Row

from pulsar_app.atomic import atomic_path
from pulsar_app.commands.common import Parser, one_line_reports

SUITES = ("rendering", "compat", "kernels", "files", "surveys", "captures", "scenes", "viewer")


def main() -> None:
    parser = Parser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX", help="run the cases that match")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    parser.add_device_option()
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"unknown suite {min(unknown)!r}")

    with one_line_reports(parser.prog):
        machine = _describe(options.device)
        print(f"{machine}\n{'case':28}{'subject':40}{'ms':>10}{'target':>9}{'MB':>9}")
        rows = []
        for name in options.suites or SUITES:
            for row in importlib.import_module(f"benchmarks.{name}").run(options.device, options.only.search):
                print(_line(row), flush=True)
                rows.append({"suite": name, **dataclasses.asdict(row)})
        if options.json:
            with atomic_path(options.json) as path:
                path.write_text(json.dumps({"machine": machine, "rows": rows}, indent=1))


def _describe(device: torch.device) -> str:
    cpu = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
    return f"{torch.cuda.get_device_name(device) if device.type == 'cuda' else cpu}, torch {torch.__version__}"


def _line(row: Row) -> str:
    target = "" if row.target is None else f"{row.target:.4g}"
    memory = "" if row.megabytes is None else f"{row.megabytes:.1f}"
    verdict = "  missed" if row.target is not None and row.milliseconds > row.target else ""
    speedups = "".join(f"  {ratio:.2f}x {peer}" for peer, ratio in row.speedups.items())
    return f"{row.case:28}{row.subject:40}{row.milliseconds:10.3f}{target:>9}{memory:>9}{verdict}{speedups}"


if __name__ == "__main__":
    main()
