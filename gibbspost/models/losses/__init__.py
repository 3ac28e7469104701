"""The losses, cost matrices and rankings. Pickles name `Loss` by this package."""

from gibbspost.models.losses.loss import Loss

__all__ = ["Loss"]
