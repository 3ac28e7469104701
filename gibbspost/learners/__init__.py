"""scikit-learn classifiers that minimise a PAC-Bayes objective and certify what they find."""

from gibbspost.learners.klvote import KLVote
from gibbspost.learners.mincq import MinCq
from gibbspost.learners.pbgd import PBGD
from gibbspost.learners.pbsc import PBSC

__all__ = ["PBGD", "PBSC", "KLVote", "MinCq"]
