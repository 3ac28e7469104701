"""The one permutation behind every split (S11)."""

import hashlib
from dataclasses import dataclass
from numbers import Integral

import numpy as np

# Keeps this stream apart from any other that is seeded with the same number, the user's included.
_DOMAIN = int.from_bytes(b"splt", "big")


@dataclass(frozen=True, eq=False)
class Split:
    """Which rows the prior may depend on (`fit_rows`), and which are certified (the end of `order`).

    `seed` is the user's, and `key` is what it and the data's values give to seed the permutation.
    With groups, `order` keeps each group's rows together, and no group has rows on both sides.
    `leaks` is true when something was fitted on certified rows, so that no bound is guaranteed.
    """

    order: np.ndarray
    fit_rows: np.ndarray
    certified_rows: np.ndarray
    seed: int
    key: int
    leaks: bool


def split_key(contents: bytes, split_seed: int) -> int:
    """The seed of the permutation, from a cryptographic hash of the data.

    One fixed permutation of places is no random split of rows that are sorted. With this seed, two data sets
    get unrelated permutations. It has 48 bits, so that any reader of JSON keeps it whole.
    """
    return int.from_bytes(hashlib.sha256(contents + str(split_seed).encode()).digest()[:6], "big")


def permutation(m: int, key: int) -> np.ndarray:
    """A uniform permutation of range(m) that depends on `m` and `key` alone."""
    entropy = np.random.SeedSequence(key, spawn_key=(_DOMAIN,))
    return np.random.Generator(np.random.PCG64(entropy)).permutation(m).astype(np.int64, copy=False)


def shuffled_examples(m: int, groups: np.ndarray | None, key: int) -> tuple[np.ndarray, np.ndarray]:
    """(the `m` rows, example by example in a uniform order; for each k, the rows in the first k)."""
    if groups is None:
        return permutation(m, key), np.arange(m + 1)
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = permutation(len(sizes), key)
    return np.argsort(np.argsort(order)[codes], kind="stable"), np.concatenate([[0], sizes[order].cumsum()])


def in_order_of_appearance(values: np.ndarray) -> np.ndarray:
    """A number for each value that does not depend on what the values are called."""
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def folds(m: int, groups: np.ndarray | None, count: int) -> np.ndarray:
    """The cross-validation fold of each of `m` rows. Examples are dealt out in the order of appearance."""
    return (np.arange(m) if groups is None else in_order_of_appearance(groups)) % count


def whole_number(value: object, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise ValueError(f"{name} must be a whole number, 0 or more; got {value!r}.")
    return int(value)
