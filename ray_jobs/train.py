"""`bevinstructor train` as a Ray job."""

import sys

from bevinstructor.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
