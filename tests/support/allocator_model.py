"""Queries the allocator models, through the command and through programs/allocator_model."""

import json
from typing import NamedTuple

from support import BUILD, document, run

MIB = 1 << 20
MODELS = BUILD / "tests" / "programs" / "allocator_model" / "allocator_model"


class Block(NamedTuple):
    recorded: int
    modelled: int
    held: int


def footprint(path, place, *options):
    (result,) = document("report", path, "--place", place, *options)["results"]
    return result["footprint_bytes"]


def replayed(path, device=0):
    lines = run(MODELS, "replay", path, device).stdout.splitlines()
    return [Block(*map(int, line.split())) for line in lines]


def advice(path, limit=0):
    """Its `best` is one of its `settings`, or None."""
    found = json.loads(run(MODELS, "advise", path, limit).stdout)
    return {**found, "best": found["settings"][found["best"]] if found["best"] >= 0 else None}
