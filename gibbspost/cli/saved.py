"""The commands that read a saved result: `predict` and `verify`."""

import sys

import gibbspost as gp
from gibbspost.cli.classes import class_named
from gibbspost.cli.fitting import dropped
from gibbspost.cli.options import Arguments
from gibbspost.cli.output import as_csv, as_json, say, write_text
from gibbspost.results.base import record_of


def predict(args: Arguments) -> int:
    if args.draw and args.gibbs:
        raise ValueError("--draw and --gibbs are two different predictors; give one of them")
    if args.seed is not None and not args.gibbs:
        raise ValueError("--seed applies only with --gibbs: the other predictors are not random")
    result = gp.load(args.result, data=args.training_data)
    if isinstance(result, gp.Sweep):
        record_of(result).setup.schema.encode(args.data)  # Bad rows are refused before the chains run.
        result = result.posterior()
        voting = record_of(result).setup.loss.kind.is_error_rate and not args.gibbs
        covering = result.certificate(of="draw" if args.draw else "vote" if voting else "gibbs")
        say(f"drew a posterior at the sweep's best lam, {result.lam:.4g}: {covering!r}")
    classes = result.classes
    if args.gibbs:
        columns = {"prediction": result.predict_gibbs(args.data, seed=args.seed).tolist()}
    elif args.draw:
        columns = {"prediction": result.predict_draw(args.data).tolist()}
    elif classes is None or record_of(result).setup.loss.kind.ranks:
        columns = {"prediction": result.predict(args.data).tolist()}
    else:
        chances = result.predict_proba(args.data)
        columns = {"prediction": classes[chances.argmax(axis=1)].tolist()}
        columns |= {
            f"probability_{c}": own
            for c, own in zip(classes.tolist(), chances.round(12).T.tolist(), strict=True)
        }
    text = as_json(columns) + "\n" if args.json else as_csv(columns)
    if args.out is None:
        sys.stdout.write(text)
    else:
        write_text(args.out, text)
    return 0


def verify(args: Arguments) -> int:
    from gibbspost.api.verify import verified
    from gibbspost.records.differences import MismatchError
    from gibbspost.views.report import describe_verified, usual_certificates

    try:
        record = verified(args.result, args.data, args.target, dropped(args))
    except MismatchError as error:
        say(str(error))
        if args.json:
            print(as_json({"verified": False, "reason": str(error)}))
        return 1
    given = None if args.given is None else class_named(args.given, record.setup.schema.classes)
    issued = usual_certificates(record, given, args.loss, args.delta)
    fields = {"verified": True, "certificates": {of: found.to_dict() for of, found in issued.items()}}
    print(as_json(fields) if args.json else describe_verified(record.setup, issued))
    return 0
