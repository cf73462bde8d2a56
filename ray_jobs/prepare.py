"""`bevinstructor prepare` as a Ray job."""

import sys

from bevinstructor.cli.main import main

if __name__ == "__main__":
    main(["prepare", *sys.argv[1:]])
