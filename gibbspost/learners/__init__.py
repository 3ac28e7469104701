"""scikit-learn classifiers that minimise a PAC-Bayes objective and certify what they find."""

from gibbspost.learners.pbgd import PBGD

__all__ = ["PBGD"]
