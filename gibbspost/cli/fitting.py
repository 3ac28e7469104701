"""The commands that fit: `sample`, `sweep`, `compare` and `certify`."""

import io
from dataclasses import asdict, replace
from typing import Any

import gibbspost as gp
from gibbspost._support.atomic import write_file
from gibbspost.cli.classes import class_named
from gibbspost.cli.options import MODELS, Arguments, extension, writes_table
from gibbspost.cli.output import as_csv, as_json, columns_of, write_text
from gibbspost.results.base import record_of

_PASSED_ON = ("method", "reserve", "split_seed", "seed", "chains", "draws", "particles", "checkpoint")


def fit(args: Arguments) -> int:
    from gibbspost._support.checks import check_delta
    from gibbspost.data import read
    from gibbspost.views.report import usual_certificates

    delta = check_delta(args.delta)
    data = read(args.data, target=args.target, drop=dropped(args), groups=args.groups)
    given = None if getattr(args, "given", None) is None else class_named(args.given, data.classes)
    options = {name: value for name in _PASSED_ON if (value := getattr(args, name, None)) is not None}
    options["progress"] = not args.quiet
    if args.command != "certify":
        options["model"] = MODELS[args.model]()
    result: Any
    tested = None
    on_class = {}
    if args.command == "compare":
        result = gp.compare(data, test=args.test, lam=args.lam, delta=delta, **options)
    elif args.command == "sweep":
        lams = args.lam and [lam for group in args.lam for lam in group]
        result = _at_delta(gp.sweep(data, lams, test=args.test, **options), delta)
    else:
        if args.test is not None:
            _check_test(args.test, data, options)
        if args.command == "certify":
            result = gp.certify(data, delta=delta, **options)
        else:
            result = _at_delta(gp.sample(data, args.lam, **options), delta)
    try:
        if args.out is not None:
            _save(result, args)
        if args.test is not None and isinstance(result, gp.Posterior):
            tested = result.evaluate(args.test)
        if args.plot is not None:
            picture = io.BytesIO()
            result.plot().savefig(picture, format=extension(args.plot), dpi=150)
            write_file(args.plot, picture.getbuffer())
        if given is not None:
            on_class = usual_certificates(record_of(result), given)
    finally:  # A full disk must not cost the user the certificate too.
        more = {"given": {of: found.to_dict() for of, found in on_class.items()}} if on_class else {}
        print(
            as_json(_json_fields(result, tested) | more) if args.json else _report(result, tested, on_class)
        )
    return 0


def dropped(args: Arguments) -> list[str]:
    """`--drop a,b` names two columns, unless the file has one called "a,b"."""
    if not any("," in name for name in args.drop):
        return args.drop
    from gibbspost.data import read_table
    from gibbspost.tables import names

    columns = read_table(args.data, expected=[args.target] if args.target else [], only=()).columns
    whole = names.match(map(names.tidy, args.drop), list(columns))
    return [part for name in args.drop for part in ([name] if names.tidy(name) in whole else name.split(","))]


def _check_test(path: str, data: Any, options: dict[str, Any]) -> None:
    """Refuse before the run a test file that the posterior could not read after it."""
    from gibbspost.api.problem import split_for
    from gibbspost.data import read

    schema = split_for(
        options.get("model", gp.Linear()), data, options.get("reserve"), options.get("split_seed", 0)
    ).schema
    schema.encode(read(path, like=schema).table)


def _at_delta(result: Any, delta: float) -> Any:
    """The result with `delta` as its default, so that the print, the plot and the saved file agree."""
    record = record_of(result)
    return type(result)(replace(record, setup=replace(record.setup, delta=delta)))


def _save(result: Any, args: Arguments) -> None:
    if isinstance(result, gp.Comparison):
        write_text(args.out, as_csv(columns_of(result.to_frame().reset_index())))
    elif writes_table(args.out, args.command):
        write_text(args.out, as_csv(columns_of(result.to_frame())))
    else:
        result.save(args.out, include_rows=args.include_rows)


def _report(result: Any, tested: Any, on_class: dict[str, Any]) -> str:
    from gibbspost.views.report import bound_rows, sweep_table

    lines = [repr(result), *(["On one class", *bound_rows(on_class)] if on_class else [])]
    if isinstance(result, gp.Sweep):
        lines += sweep_table(record_of(result))
    if tested is not None:
        lines += [
            "Test risks",
            f"  predict_gibbs  {tested.gibbs_risk:.4f}",
            *[f"  predict_draw   {tested.draw_risk:.4f}"] * record_of(result).has_pick,
            f"  predict (vote) {tested.vote_risk:.4f}",
        ]
    return "\n".join(lines)


def _json_fields(result: Any, tested: Any) -> dict[str, Any]:
    if isinstance(result, gp.Comparison) and record_of(result).lams:
        curves = result.to_frame().reset_index()
        curves["certificate"] = [row.certificate.to_dict() for row in record_of(result).rows.values()]
        methods = {name: columns_of(own.drop(columns="method")) for name, own in curves.groupby("method")}
        return {"methods": methods, "diagnostics": _diagnostics(result["gibbs"])}
    if isinstance(result, gp.Comparison):
        rows = result.to_frame().to_dict(orient="index")
        for name, row in rows.items():
            row["certificate"] = record_of(result).rows[name].certificate.to_dict()
            if isinstance(result[name], gp.Posterior):
                row["diagnostics"] = _diagnostics(result[name])
        return {"methods": rows}
    from gibbspost.certificates.certificate import spending_note

    setup = record_of(result).setup
    drawn = isinstance(result, gp.Posterior) and record_of(result).has_pick
    record = {
        "certificate": result.certificate().to_dict(),
        "vote_certificate": result.certificate(of="vote").to_dict(),
        "diagnostics": _diagnostics(result),
        "model": setup.model,
        "m": setup.m,
        "classes": setup.schema.classes.tolist(),
        "notes": [*setup.schema.notes, *setup.notes, spending_note(2 + drawn)],
    }
    if isinstance(result, gp.Sweep):
        return record | {"path": columns_of(result.to_frame())}
    figures = {name: getattr(result, name) for name in ("lam", "risk", "kl", "log_z", "log_z_se")}
    record["draw_certificate"] = result.certificate(of="draw").to_dict() if drawn else None
    return record | figures | {"test": tested and dict(tested), "draw_test_risk": tested and tested.draw_risk}


def _diagnostics(result: Any) -> dict[str, Any]:
    return {"ok": result.diagnostics.ok, **asdict(result.diagnostics)}
