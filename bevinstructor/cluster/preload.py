"""Every worker process of a private Ray imports this first. Most are Ray's own, and run no other code of ours."""

from bevinstructor.collector import spare_collector

spare_collector()
