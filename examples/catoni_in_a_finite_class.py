"""Catoni's bounds on the average risk, beside the true average risk, in a class small enough to sum.

x is uniform on 40 points, the label is a threshold of x flipped with probability 0.1, and the hypotheses are
the 41 thresholds. So every true risk is known, and averages over data sets can be simulated.

    python examples/catoni_in_a_finite_class.py [figure.png]
"""

import argparse

import numpy as np

from gibbspost import bounds

POINTS = 40
BEST = 24
NOISE = 0.1
M = 300
DATA_SETS = 4000
DELTA = 0.05
LAMS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
BETA_SHARE = 0.15  # of 1 - exp(-lam), the limit on beta


def draw_class(rng):
    """The true risk of each threshold, and its error count on each data set."""
    x = np.tile(np.arange(POINTS), 2)
    y = np.repeat([False, True], POINTS)
    law = np.where(y == (x >= BEST), 1 - NOISE, NOISE) / POINTS
    wrong = ((x >= np.arange(POINTS + 1)[:, None]) != y).astype(float)
    return wrong @ law, rng.multinomial(M, law, DATA_SETS) @ wrong.T


def gibbs(errors, lam):
    """ln Z and the Gibbs posterior of each data set, under the uniform prior."""
    least = errors.min(axis=1)
    mass = np.exp(-lam * (errors - least[:, None]))
    return np.log(mass.mean(axis=1)) - lam * least, mass / mass.sum(axis=1, keepdims=True)


def study(true_risks, errors, lam):
    """One row of the table of risks, and one of the table of everything else."""
    prior = np.full(true_risks.size, 1 / true_risks.size)
    beta = BETA_SHARE * -np.expm1(-lam)
    log_z, posteriors = gibbs(errors, lam)
    truths = posteriors @ true_risks
    risk = (posteriors * errors).sum(axis=1).mean() / M
    kl = -log_z.mean() - lam * M * risk
    information = bounds.mutual_information(posteriors)
    certificates = np.array([bounds.deviation(value, M, lam, DELTA) for value in log_z])
    risks = {
        "true risk": truths.mean(),
        "E1 random": bounds.expected_risk(risk, kl, M, lam),
        "E2 oracle": bounds.oracle(true_risks, prior, M, lam),
        "E3 best prior": bounds.expected_risk(risk, information, M, lam),
        "L1 local": bounds.expected_local(log_z.mean(), gibbs(errors, beta)[0].mean(), M, lam, beta),
        "L2 oracle": bounds.oracle(true_risks, prior, M, lam, beta=beta),
    }
    others = {
        "mean KL": kl,
        "information": information,
        "optimal lam": bounds.optimal_lam(risk, kl, M),
        "certificate": certificates.mean(),
        "share failed": np.mean(certificates < truths),
    }
    return risks, others


def print_table(title, rows):
    print(f"\n{title}\n  lam" + "".join(f"{name:>15}" for name in rows[0]))
    for lam, row in zip(LAMS, rows, strict=True):
        print(f"{lam:5.2f}" + "".join(f"{value:15.4f}" for value in row.values()))


def save_figure(rows, path):
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    colours = ("#000000", "#0072B2", "#56B4E9", "#009E73", "#D55E00", "#E69F00")
    for name, colour, marker in zip(rows[0], colours, "osD^vP", strict=True):
        axes.loglog(LAMS, [row[name] for row in rows], color=colour, marker=marker, label=name)
    axes.set(xlabel="lam", ylabel="risk of the Gibbs posterior, averaged over data sets")
    axes.legend()
    figure.savefig(path, dpi=150)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("figure", nargs="?", help="where to save a figure")
    path = parser.parse_args().figure
    true_risks, errors = draw_class(np.random.default_rng(0))
    risks, others = zip(*(study(true_risks, errors, lam) for lam in LAMS), strict=True)
    print(f"{true_risks.size} thresholds, best true risk {NOISE}, {DATA_SETS} data sets of {M} examples")
    print_table("The average risk and bounds on it. None of these is a certificate for one data set.", risks)
    print_table(f"Divergences in nats, and the deviation bound, which may fail on a share {DELTA}.", others)
    if path:
        save_figure(risks, path)


if __name__ == "__main__":
    main()
