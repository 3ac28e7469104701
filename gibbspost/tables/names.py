"""Names of columns, levels and classes: made unique, and matched whatever their spacing and case."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from gibbspost._support.messages import listing, warn

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))


def tidy(text: object) -> str:
    """Text without stray or invisible spaces, and with accents composed."""
    plain = str(text)
    if not plain.isascii():
        plain = unicodedata.normalize("NFC", plain).translate(_INVISIBLE)
    return " ".join(plain.split())


def fold(text: object) -> str:
    return tidy(text).casefold()


def warn_of_twins(texts: Iterable[str], where: str) -> None:
    """Warn of texts that differ only in stray punctuation, the width of letters or a number's zeros."""
    seen: dict[object, str] = {}
    for text in texts:
        bare = fold(unicodedata.normalize("NFKC", text)).rstrip(".,;:! ").strip("'\"“”‘’ ")
        twin = seen.setdefault(float(bare) if re.fullmatch(r"[+-]?\d{1,15}(\.\d+)?", bare) else bare, text)
        if bare and twin.casefold() != text.casefold():
            warn(f"In {where}, {twin!r} and {text!r} are kept apart. If they are one, spell them alike.")
            return


def unique_names(names: Iterable[object]) -> list[str]:
    """Tidy names. As in pandas, a blank one becomes "Unnamed: 3" and a second "a" becomes "a.1"."""
    given = [tidy(name) or f"Unnamed: {j}" for j, name in enumerate(names)]
    reserved = set(given)
    result: dict[str, None] = {}
    for name in given:
        candidate = name
        copy = 0
        while candidate in result or (copy and candidate in reserved):
            copy += 1
            candidate = f"{name}.{copy}"
        result[candidate] = None
    return list(result)


def match(wanted: Iterable[str], available: Sequence[str]) -> dict[str, str]:
    """The available name for each wanted name that has one. An exact match beats one in another case."""
    names = list(wanted)
    present = set(available)
    found = {name: name for name in names if name in present}
    spare: dict[str, list[str]] = {}
    for name in available:
        if name not in found:
            spare.setdefault(fold(name), []).append(name)
    for name in names:
        if name not in found and (options := spare.pop(fold(name), None)):
            if len(options) > 1:
                raise ValueError(
                    f"The name {name!r} matches several columns: {listing(options)}. Rename one."
                )
            found[name] = options[0]
    # `numpy.savetxt` puts "# " before the first name, and a file does not always show that it was NumPy.
    if (
        names
        and names[0] not in found
        and (bare := names[0].removeprefix("# ")) in present - {*found.values()}
    ):
        found[names[0]] = bare
    return found


def require(wanted: Sequence[str], available: Sequence[str], role: str) -> dict[str, str]:
    """`match`, but every name must be there."""
    found = match(wanted, available)
    if absent := [name for name in wanted if name not in found]:
        raise ValueError(
            f"The data has no column {listing(absent)} ({role}). Its columns are {listing(available, 20)}."
        )
    return found
