"""`bevinstructor sweep` as a Ray job."""

import sys

from bevinstructor.cli.main import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])
