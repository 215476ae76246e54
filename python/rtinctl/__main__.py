"""`python -m rtinctl` is the `rtinctl` command, for when its folder is not on PATH."""

import os
import sys

from rtinctl._program import Error, find

if __name__ == "__main__":
    try:
        os.execv(find(), ["rtinctl", *sys.argv[1:]])
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")
