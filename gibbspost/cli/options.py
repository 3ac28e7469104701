"""The commands' options, and the checks on them that need no data."""

import argparse
import os
import re
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any, NoReturn

import gibbspost as gp
from gibbspost._support.atomic import check_writable

Arguments = argparse.Namespace

MODELS: dict[str, Callable[[], Any]] = {
    "linear": lambda: gp.Linear(),
    "kernel": lambda: gp.Kernel("rbf"),
    "fourier": lambda: gp.Kernel("rbf", features=512),
    "stumps": lambda: gp.Stumps(),
    "mlp": lambda: gp.MLP(16),
}
_FITTING = {
    "sample": "sample the Gibbs posterior, and certify its draws",
    "sweep": "follow the posterior and its certificate through the temperatures",
    "compare": "set the Gibbs posterior beside PBGD and an SVM",
    "certify": "search for the tightest certificate, with every choice paid for",
}
_READING = {
    "predict": "predict a table's rows from a saved result",
    "verify": "recompute a saved result's certificates from its data",
}
# How the text that a command writes begins.
_OWN_STARTS = {
    "predict": rb'prediction(\n|,"?probability_)|\{\n  "prediction": \[',
    "compare": rb"method,(lam,)?train_gibbs_risk,",
    "sweep": rb"lam,log_z,log_z_se,",
}
_TABLE_FORMATS = ("csv", "tsv", "json", "parquet", "xlsx")
_START_BYTES = 256
_PLOT_FORMATS = ("png", "pdf", "svg")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see {self.prog} --help")


def _lam(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a number or auto, not {text!r}") from None


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"give numbers, such as 0.1,0.3,1, not {text!r}") from None


def _lams(text: str) -> float | str | list[float]:
    return _numbers(text) if "," in text else _lam(text)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gibbspost", description="Gibbs posteriors and their PAC-Bayes risk certificates.")
    parser.add_argument("--version", action="version", version=f"gibbspost {gp.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in (_FITTING | _READING).items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == "predict":
            _add_prediction_options(command.add_argument)
        elif name == "verify":
            _add_verifying_options(command.add_argument)
        else:
            _add_fitting_options(command.add_argument, name)
        command.add_argument("--json", action="store_true", help="print JSON")
        command.add_argument("--quiet", action="store_true", help="show no progress")
    return parser


def _add_fitting_options(add: Callable[..., Any], name: str) -> None:
    several = {"nargs": "+", "action": "extend"}
    add("data", metavar="FILE", help="a CSV, TSV, Parquet or xlsx file")
    add("--target", metavar="COLUMN", help="the column that holds the labels (required)")
    add("--drop", metavar="COLUMN", default=[], help="columns to leave out", **several)
    add("--groups", metavar="COLUMN", help="a column, such as a patient's id, whose rows are not independent")
    add(
        "--no-groups",
        dest="groups",
        action="store_const",
        const=False,
        help="the rows are independent, whatever a column looks like",
    )
    if name == "certify":
        methods = ("seeger", "mcallester", "catoni")
        add("--method", choices=methods, help="the theorem to aim at (default: catoni)")
    if name in ("sample", "certify"):
        add("--given", metavar="CLASS", help="also bound the error rate on this true class alone")
    if name == "sweep":
        add("--lam", type=_numbers, help="the temperatures to report (default: 25 of them)", **several)
    elif name == "compare":
        add("--lam", type=_lams, default="auto", help="a number, auto (the default), or a list: 0.1,0.3,1")
    elif name != "certify":
        add("--lam", type=_lam, default="auto", help="the inverse temperature, per row (default: auto)")
    if name != "certify":
        models = [model for model in MODELS if (name, model) != ("compare", "mlp")]
        add("--model", choices=models, default="linear", help="default: linear")
    add("--delta", type=float, default=0.05, help="the chance that a bound fails (default: 0.05)")
    add("--test", metavar="FILE", help="labelled rows on which to measure risks")
    add("--seed", type=int, metavar="N", help="fixes the Monte Carlo noise (default: 0)")
    add("--split-seed", type=int, metavar="N", help="fixes which rows are set aside (default: 0)")
    add("--reserve", type=int, metavar="N", help="rows for fitting the preprocessing, never certified")
    add("--chains", type=int, metavar="N", help="independent runs (default: 4)")
    if name != "sweep":
        add("--draws", type=int, metavar="N", help="draws from each chain (default: 1000)")
    add(
        "--particles",
        type=int,
        metavar="N",
        help="particles for each chain's annealing (default: the pilot chooses)",
    )
    add("--checkpoint", metavar="FILE", help="keep the run's state here, so that the same command resumes")
    saved = "write the table as CSV" if name == "compare" else "save the result as netCDF, for predict"
    add("--out", metavar="FILE", help=saved + "; a .csv file gets the curves" * (name == "sweep"))
    if name != "compare":
        add(
            "--include-rows",
            action="store_true",
            help="keep in --out the training rows that the result needs",
        )
    add("--plot", metavar="FILE", help="write the figure as .png, .pdf or .svg")


def _add_prediction_options(add: Callable[..., Any]) -> None:
    add("result", metavar="RESULT", help="a file that --out or save() wrote")
    add("data", metavar="FILE", help="the rows to predict; columns are matched by name")
    add("--training-data", metavar="FILE", help="the table that a sweep or an exact kernel was made from")
    add("--gibbs", action="store_true", help="a fresh draw for each row, in place of the majority vote")
    add("--draw", action="store_true", help="the run's one fixed draw, in place of the majority vote")
    add("--seed", type=int, metavar="N", help="fixes the draws of --gibbs (default: new ones each time)")
    add("--out", metavar="FILE", help="write the predictions here instead of to stdout")


def _add_verifying_options(add: Callable[..., Any]) -> None:
    add("result", metavar="RESULT", help="a file that --out or save() wrote")
    add("data", metavar="FILE", help="the table that it was made from")
    add("--target", metavar="COLUMN", help="the column that holds the labels (default: the result's)")
    add("--drop", metavar="COLUMN", default=[], nargs="+", action="extend", help="default: the result's")
    add("--given", metavar="CLASS", help="show the bounds on this true class alone")
    add("--loss", choices=["zero_one"], help="show the bounds on the error rate, whatever loss was sampled")
    add("--delta", type=float, help="the chance that a bound fails (default: the result's)")


def check_outputs(args: Arguments) -> None:
    """Find before the run whatever would keep its results from being written, or would destroy an input."""
    outputs = ("out", "plot", "checkpoint")
    roles = {
        "data": "the input",
        "result": "the input",
        "test": "--test",
        "training_data": "--training-data",
    } | {o: f"--{o}" for o in outputs}
    paths = {name: path for name in roles if (path := getattr(args, name, None)) is not None}
    for first, second in combinations(paths, 2):
        if second in outputs and _same_file(paths[first], paths[second]):
            raise ValueError(
                f"{roles[second]} {paths[second]} would overwrite {roles[first]}; name another file"
            )
    for name in outputs:
        if name in paths:
            check_writable(paths[name])
    if "out" in paths:
        _check_own_file(paths["out"], args.command)
    if "plot" in paths and extension(paths["plot"]) not in _PLOT_FORMATS:
        raise ValueError(f"--plot needs a name that ends in .png, .pdf or .svg; got {paths['plot']}")


def writes_table(path: str, command: str) -> bool:
    return extension(path) == "csv" if command == "sweep" else command in _OWN_STARTS


def _check_own_file(path: str, command: str) -> None:
    """`--out` replaces only what the same kind of command wrote."""
    if not writes_table(path, command):
        from gibbspost.storage.netcdf import check_replaceable

        check_replaceable(path)
        if extension(path) in _TABLE_FORMATS:
            raise ValueError(f"--out saves the result as netCDF, which {path} does not name; end it in .nc")
    elif (file := Path(path).expanduser()).exists():
        with file.open("rb") as contents:
            start = contents.read(_START_BYTES)
        if start and not re.match(_OWN_STARTS[command], start):
            raise ValueError(
                f"cannot write {path}: it exists, and gibbspost {command} did not write it. Name another "
                "file, or delete it"
            )


def _same_file(*names: str) -> bool:
    first, second = (os.path.realpath(os.path.expanduser(name)) for name in names)
    return first == second or (all(map(os.path.exists, (first, second))) and os.path.samefile(first, second))


def extension(path: str) -> str:
    return Path(path).suffix[1:].lower()
