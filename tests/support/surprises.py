"""The surprises of scripts/rebuild_surprises.py, and what each must do to a plan that rebuilds."""

import sys

from support import ROOT

SCRIPT = [sys.executable, ROOT / "tests" / "scripts" / "rebuild_surprises.py"]
# A layer saves three wide tensors, so a plan that fits this drops some of each kind.
PLANNING = ("--budget", "38%", "--swap", "none", "--recompute", "search", "--time-limit", "2s")

READ = "the program used a block that the plan had dropped"
WRITTEN = "the program wrote to a block that a rebuild needed"
LENT = "a block that was dropped, or that a rebuild needed, was given to other code"
ANY, STAYS = "it leaves the plan, for any reason", "it stays on plan"
EITHER = "it may change what the step allocates"

SURPRISES = {
    "store_pointer": STAYS,
    # The plan decides which: READ if the first tensor reached is dropped, LENT if it is a source.
    "numpy": (READ, LENT),
    "write_numpy": LENT,
    **dict.fromkeys(("tolist", "save", "dlpack", "pointer"), READ),
    **dict.fromkeys(
        ("write_stored_pointer", "write_in_place", "write_data", "write_pointer"), WRITTEN
    ),
    "threads": EITHER,
    "dtype": STAYS,
    "seed": STAYS,
    "autocast": ANY,
    "raise_before_backward": ANY,
    "raise_in_backward": ANY,
    "backward_twice": ANY,
    "evaluate": ANY,
}
# On a GPU, NumPy gets a copy, so the tensor itself is only read.
GPU_SURPRISES = {name: SURPRISES[name] for name in SURPRISES if name != "write_numpy"}
GPU_SURPRISES["numpy"] = READ


def schedule(early, late):
    """The script's words. Rebuilds are checked against their originals until two steps have ended
    on plan, and the `early` surprises, six at most, come before that. They go three in a row, since
    a fourth would delay the return to the plan."""
    assert len(early) <= 6
    words = ["-", *early[:3], "-", *early[3:], "-", "-"]
    return words + [word for name in late for word in (name, "-")]


def check_reasons(words, summary, surprises=SURPRISES):
    reasons = dict(zip(summary["off_plan_steps"], summary["off_plan_reasons"], strict=True))
    assert summary["steps_on_plan"] + len(reasons) == len(words)
    for step, word in list(enumerate(words))[1:]:
        expected, found = surprises.get(word, STAYS), reasons.get(step, STAYS)
        if expected == ANY:
            assert found not in (STAYS, None), (step, word)
        elif isinstance(expected, tuple):
            assert found in expected, (step, word)
        elif expected != EITHER:
            assert found == expected, (step, word)
