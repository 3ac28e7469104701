"""The result of a NumPyro function on its way to a file and back. Its arguments are its training rows."""

from dataclasses import replace
from functools import partial
from typing import Any

from gibbspost.models.losses.loss import function_name
from gibbspost.records.differences import MismatchError
from gibbspost.records.parameters import by_chain, pooled
from gibbspost.records.posterior import PosteriorRecord
from gibbspost.records.setup import NEEDS_ROWS, ONE_ROW
from gibbspost.storage import probes
from gibbspost.storage.placeholders import Placeholder, lacks_model


def for_file(record: Any, *, include_rows: bool) -> Any:
    """Without the function, and unless `include_rows` without its arguments or the sites that show them."""
    setup = record.setup
    predictor = setup.predictor
    if include_rows and predictor.arguments is None:
        raise ValueError(NEEDS_ROWS)
    if include_rows and (unsavable := predictor.arguments.unsavable):
        raise ValueError(
            f"a file holds only arrays and plain values, and the argument {unsavable[0]!r} is neither. Save "
            "without include_rows, and pass data= to load"
        )
    if predictor.answers is None:
        predictor = replace(predictor, answers=probes.model_answers(setup, predictor))
    predictor = predictor.with_model(Placeholder(function_name(predictor.function), "model"))
    if not include_rows:
        predictor = replace(predictor, arguments=None)
    if not include_rows and isinstance(record, PosteriorRecord):
        record = replace(
            record, draws={k: v for k, v in record.draws.items() if k not in predictor.revealing}
        )
    return replace(record, setup=replace(setup, predictor=predictor))


def restored(record: Any, function: Any, data: Any) -> Any:
    """With the function and its data, where they are given. The function can be checked only on that data."""
    if data is not None:
        record = _with_arguments(record, data)
    setup = record.setup
    predictor = setup.predictor
    if function is not None:
        if not callable(function):
            raise ValueError(f"the result was made with {setup.model}, not with {function!r}")
        predictor = predictor.with_model(function)
        record = replace(record, setup=replace(setup, predictor=predictor))
    if predictor.arguments is None or lacks_model(record.setup):
        return record
    # Another model may fail in any way on the sites of this one.
    probe = partial(probes.model_answers, record.setup, predictor)
    if predictor.answers is not None and not probes.agree(predictor.answers, probes.answers_or_empty(probe)):
        raise ValueError(
            f"model={function_name(predictor.function)} does not give the densities that the saved model "
            "gave on this data. Pass the one that the result was made with"
        )
    if not isinstance(record, PosteriorRecord) or record.draws.keys() >= set(predictor.revealing):
        return record
    derived = by_chain(predictor.deterministic(pooled(record.draws)), len(record.chain_log_z))
    return replace(record, draws=record.draws | {name: derived[name] for name in predictor.revealing})


def _with_arguments(record: Any, data: Any) -> Any:
    from gibbspost.models.user.arguments import Arguments

    setup = record.setup
    arguments = Arguments.of(data)
    if arguments.fingerprint != setup.terms.provenance["data_hash"]:
        raise MismatchError("this is not the result's training data: a key, a value or an order differs")
    record = replace(record, setup=replace(setup, predictor=replace(setup.predictor, arguments=arguments)))
    return record if isinstance(record, PosteriorRecord) else replace(record, kept=ONE_ROW)
