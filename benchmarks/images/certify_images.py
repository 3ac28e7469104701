"""The bound, the time and the peak memory for one draw of a ten-class classifier with no learned prior.

Give it the path of MNIST as an .npz file. With no path it runs only the cases on scikit-learn's digits. Each
case has a fresh process, and its time includes its imports, features and compilation.
"""

import argparse
import contextlib
import resource
import runpy
import subprocess
import sys
import time
from pathlib import Path

START = time.perf_counter()
EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "mnist.py"))
gp = EXAMPLE["gp"]
np = EXAMPLE["np"]
FEW = {"chains": 2, "draws": 10, "progress": False}


def paid(post):
    return post.certificate(EXAMPLE["DELTA"] / EXAMPLE["SETTINGS"], of="draw", loss="zero_one")


def features(path):
    with contextlib.redirect_stdout(None):
        return EXAMPLE["main"](path)


def pixels(path):
    images, classes = EXAMPLE["load"](path)
    rows = len(classes) * 6 // 7
    return images.reshape(len(images), -1)[:rows], classes[:rows]


def pixels_linear(path):
    model = gp.Linear(prior_scale=4, standardize=False)
    return paid(gp.sample(pixels(path), 0.2, model=model, loss="logistic", **FEW))


def pixels_network(path):
    return paid(gp.sample(pixels(path), 0.5, model=gp.MLP(32), loss="logistic", **FEW))


def digits_network(path):
    """The call of `examples/mlp_digits.py`. The pilot picks lam, so there is no choice to pay for."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    X, _, y, _ = train_test_split(*load_digits(return_X_y=True), test_size=0.2, random_state=0)
    post = gp.sample((X, y), model=gp.MLP(16), chains=2, draws=20, progress=False)
    print(f"(all of the network's draws: {post.certificate().bound:.4f})", file=sys.stderr)
    return post.certificate(of="draw")


CASES = {case.__name__: case for case in (features, pixels_linear, pixels_network, digits_network)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?")
    parser.add_argument("--case", choices=CASES, help="run only this one")
    options = parser.parse_args()
    if options.case:
        found = CASES[options.case](options.path)
        seconds = f"{time.perf_counter() - START:.0f} | {time.process_time():.0f}"
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
        figures = f"{found.bound:.4f} | {found.risk:.4f} | {found.kl:.0f}"
        print(f"| {options.case} | {figures} | {seconds} | {peak:.2f} |")
    else:
        print("| case | bound | training error | Khat | seconds | CPU seconds | peak GB |")
        print("|---" + "|--:" * 6 + "|", flush=True)
        for name in CASES if options.path else ("features", "digits_network"):
            subprocess.run([sys.executable, *sys.argv, "--case", name], check=True)
