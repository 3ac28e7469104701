# The public names. lazy_loader reads this file when the package is imported, and so do type checkers.

from . import bounds as bounds
from .api.bayes_factor import log_bayes_factor as log_bayes_factor
from .api.calibrate import calibrate as calibrate
from .api.certify import certify as certify
from .api.classifier import GibbsClassifier as GibbsClassifier
from .api.compare import compare as compare
from .api.holdout import holdout as holdout
from .api.load import load as load
from .api.numpyro_model import numpyro_model as numpyro_model
from .api.sample import localized_prior as localized_prior
from .api.sample import sample as sample
from .api.select import select as select
from .api.sweep import sweep as sweep
from .api.verify import verify as verify
from .certificates.certificate import Certificate as Certificate
from .learners import PBGD as PBGD
from .learners import PBSC as PBSC
from .learners import KLVote as KLVote
from .learners import MinCq as MinCq
from .models.families.kernel import Kernel as Kernel
from .models.families.linear import Linear as Linear
from .models.families.network import MLP as MLP
from .models.families.stumps import Stumps as Stumps
from .models.families.voters import Voters as Voters
from .models.losses.loss import Loss as Loss
from .models.priors.learned_prior import LearnedPrior as LearnedPrior
from .models.user.model import Model as Model
from .results.comparison import Comparison as Comparison
from .results.posterior import Posterior as Posterior
from .results.selection import Selection as Selection
from .results.sweep import Sweep as Sweep

__version__: str
