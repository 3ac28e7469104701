"""`python -m gibbspost`."""

import sys

from gibbspost.cli import main

if __name__ == "__main__":
    sys.exit(main())
