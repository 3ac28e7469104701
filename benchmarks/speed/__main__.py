"""Measure the samplers' speed beside an earlier version and beside other libraries, and print Markdown.

    python -m benchmarks.speed DATA BASELINE [--parts calls peers] [--only wdbc] [--plot FILE]

DATA holds `<task>.train.csv.gz` for each task, and `large/<name>.csv.gz`, with the labels in `label`.
BASELINE is a Python in which the earlier version is installed. The peers need `gibbspost[benchmarks]`.
Run it on Linux, with nothing else running.

calls    least ESS a second of whole calls, beside the baseline
peers    the same with 20,000 draws, beside BlackJAX, NumPyro's gradient-free kernels and emcee
log_z    squared error × CPU time, beside the baseline and BlackJAX's tempered SMC
events   one event of exact HMC, beside a plain pass over the same arrays
start    the whole process of the command line
cores    two cores over one
bounds   the default bound on every task, beside the baseline
checks   whether the default calls pass their checks on every task
rows     100,000 to a million rows
real     real data sets of up to 48,842 rows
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
    "cores": small.cores,
    "bounds": small.bounds,
    "checks": small.checks,
    "rows": large.rows,
    "real": large.real,
    "cold": large.cold,
}
# The others spend most of their time waiting for the baseline.
USUAL = ["calls", "peers", "log_z", "events", "start", "cores", "bounds", "checks"]

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("data", type=Path)
parser.add_argument("baseline")
parser.add_argument("--parts", nargs="+", choices=PARTS, default=USUAL, help="default: up to checks")
parser.add_argument("--only", nargs="+", default=(), help="the tasks to run")
parser.add_argument("--plot", type=Path, help="draw the parts calls and peers in this file")
options = parser.parse_args()
if options.plot and not {"calls", "peers"} <= set(options.parts):
    parser.error("--plot needs the parts calls and peers")

bench, found = Bench(options.data.resolve(), options.baseline, tuple(options.only)), {}
for part in options.parts:
    began = time.perf_counter()
    found[part] = PARTS[part](bench)
    print(f"{part} took {time.perf_counter() - began:.0f} s", file=sys.stderr)
if options.plot:
    plot.draw(found["calls"], found["peers"]).savefig(options.plot, dpi=110)
