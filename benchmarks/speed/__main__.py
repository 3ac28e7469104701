"""Measure the samplers' speed beside other libraries, or beside an earlier version, and print Markdown.

    python -m benchmarks.speed DATA [--parts calls peers] [--only wdbc] [--baseline PYTHON] [--plot FILE]

DATA holds `<task>.train.csv.gz` for each task, and `large/<name>.csv.gz`, with the labels in `label`. The
peers need `gibbspost[benchmarks]`. With a Python in which an earlier version is installed, the parts `calls`,
`large` and `cold` run that too. Run it on Linux, with nothing else running.

calls    least ESS a second of whole calls on small problems
peers    least ESS a second beside BlackJAX, NumPyro's gradient-free kernels and emcee
log_z    squared error × CPU time, beside BlackJAX's tempered SMC
events   one event of exact HMC, beside a plain pass over the same arrays
start    the whole process of the command line
checks   whether the calls pass their checks on every task
large    many rows, many columns and many classes
cold     posteriors far colder than the pilot would choose
"""

import argparse
import sys
import time
from pathlib import Path

from benchmarks.speed import contest, events, large, log_z, plot, small
from benchmarks.speed.bench import Bench

PARTS = {
    "calls": small.calls,
    "peers": contest.peers,
    "log_z": log_z.log_z,
    "events": events.events,
    "start": small.start,
    "checks": small.checks,
    "large": large.large,
    "cold": large.cold,
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data", type=Path)
parser.add_argument("--baseline", help="the Python of an earlier version")
parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
parser.add_argument("--only", nargs="+", default=(), help="the tasks to run")
parser.add_argument("--plot", type=Path, help="draw the part peers in this file")
options = parser.parse_args()
if options.plot and "peers" not in options.parts:
    parser.error("--plot needs the part peers")

bench = Bench(options.data.resolve(), options.baseline, tuple(options.only))
found = {}
for part in options.parts:
    began = time.perf_counter()
    found[part] = PARTS[part](bench)
    print(f"{part} took {time.perf_counter() - began:.0f} s", file=sys.stderr)
if options.plot:
    plot.draw(found["peers"]).savefig(options.plot, dpi=110)
