"""Certify one classifier of ten handwritten digits, with no learned prior and no rows held out.

Give it the path of an .npz file whose `X` holds square grey images, bright on dark, and whose `y` holds their
classes. The last seventh of the rows, which for MNIST is its test set, is kept for a test. With no path it
uses scikit-learn's 1,797 digits.

Twenty draws cannot show that the chains mixed. The certificate holds for the draw whether they did or not.
"""

import argparse

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits

import gibbspost as gp

SIDE = 28
CELLS = 6
DIRECTIONS = 8
# The features, lam and the prior's scale were chosen by trying them on MNIST. Fewer than this many settings
# were tried, so each is given this share of delta.
DELTA = 0.05
SETTINGS = 32


def load(path: str | None) -> tuple[np.ndarray, np.ndarray]:
    """(images, classes). Images of another size are resampled to 28 × 28."""
    X, y = load_digits(return_X_y=True) if path is None else map(np.load(path).get, "Xy")
    side = round(X[0].size ** 0.5)
    images = X.reshape(-1, side, side)
    if side != SIDE:
        images = ndimage.zoom(images.astype(np.float32), (1, SIDE / side, SIDE / side), order=1)
    return images, y


def upright(images: np.ndarray) -> np.ndarray:
    """Shear each image so that its ink does not slant."""
    row, column = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    ink = images / np.maximum(images.sum(axis=(1, 2), keepdims=True), 1e-9)

    def mean(values: np.ndarray) -> np.ndarray:
        return (ink * values).sum(axis=(1, 2), keepdims=True)

    down = row - mean(row)
    across = column - mean(column)
    source = np.clip(column + down * mean(down * across) / np.maximum(mean(down**2), 1), 0, SIDE - 1.001)
    left, right = (np.take_along_axis(images, source.astype(int) + step, axis=2) for step in (0, 1))
    return left + source % 1 * (right - left)


def edge_strengths(images: np.ndarray) -> np.ndarray:
    """How strongly each image changes in each direction, around each point of a grid."""
    across, down = (ndimage.gaussian_filter(images, (0, 0.8, 0.8), order=by) for by in ((0, 0, 1), (0, 1, 0)))
    cells = np.exp(-((np.arange(SIDE)[:, None] - np.linspace(4.5, 22.5, CELLS)) ** 2) / 8).astype(np.float32)
    angles = np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False, dtype=np.float32)
    pooled = [cells.T @ np.maximum(np.cos(a) * across + np.sin(a) * down, 0) ** 2 @ cells for a in angles]
    values = np.stack(pooled, axis=-1).reshape(len(images), -1) ** 0.35
    return values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-9)


def features_of(images: np.ndarray) -> np.ndarray:
    """An image's features depend on that image alone, so they have learnt nothing from the rows."""
    parts = np.array_split(images, len(images) // 1000 + 1)
    return np.vstack([edge_strengths(upright(part.astype(np.float32))) for part in parts])


def main(path: str | None) -> gp.Certificate:
    images, classes = load(path)
    rows = len(classes) * 6 // 7
    features, held_out = np.split(features_of(images), [rows])
    y, y_test = np.split(classes, [rows])

    post = gp.sample((features, y), 0.6, model=gp.Linear(prior_scale=6), loss="logistic", chains=2, draws=10)
    certificate = post.certificate(DELTA / SETTINGS, of="draw", loss="zero_one")

    error = np.mean(post.predict_draw(held_out) != y_test)
    print(certificate)
    print(f"\nWith the choice among {SETTINGS} settings paid for, that holds at delta = {DELTA}.")
    print(f"On the {len(y_test):,} test rows, that draw's error is {error:.4f}.")
    return certificate


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?")
    main(parser.parse_args().path)
