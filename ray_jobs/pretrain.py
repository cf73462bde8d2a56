"""`bevinstructor train` as a Ray job, with the recipe `prevalent_pretrain` unless a CONFIG is given."""

import sys

from bevinstructor.cli.main import main

if __name__ == "__main__":
    words = sys.argv[1:]
    recipe = [] if words and "=" not in words[0] else ["prevalent_pretrain"]
    main(["train", *recipe, *words])
