"""Started by the supervisor as: python -u __main__.py <pytest|unittest> <cold|standby> <preload> <N> <paths> <args>

`preload` is JSON or empty, and N counts the paths.
"""

import gc
import os
import sys

if __name__ == "__main__":
    gc.disable()  # Until the pause: imports make many objects and no garbage.
    folder = os.path.dirname(os.path.abspath(__file__))
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]
    sys.path.append(os.path.dirname(folder))
    package = os.path.basename(folder)
    sys.exit(__import__(f"{package}.start", fromlist=["main"]).main(sys.argv[1:]))
