"""How much recording slows a step. A plain and a recorded run take turns, a step each."""

from __future__ import annotations

from statistics import median

from bench.common import EBBTIDE, Command, check, example
from bench.stepper import Stepper

PAIRS, STEPS, WARM_UP = 6, 23, 3
MODELS = {
    "ResNet-50, batch 4": example("resnet50", "--batch", 4),
    "GPT-2, 6 layers": example("gpt2", "--layers", 6, "--vocabulary", 8192),
}


def paired_steps(script: Command) -> list[tuple[float, float]]:
    script = [*script, "--steps", 10 * STEPS]
    plain, recorded = Stepper(script), Stepper([EBBTIDE, "record", "-f", "--", *script])
    try:
        return [(plain.step(), recorded.step()) for _ in range(STEPS)][WARM_UP:]
    finally:
        plain.end()
        recorded.end()


def measure() -> bool:
    met = True
    for name, script in MODELS.items():
        pairs = [pair for _ in range(PAIRS) for pair in paired_steps(script)]
        changes = sorted(100 * (recorded / plain - 1) for plain, recorded in pairs)
        spread = round(0.98 * len(changes) ** 0.5)  # ranks either side of the median, for 95%
        low, high = changes[len(changes) // 2 - spread], changes[len(changes) // 2 + spread]
        plain_ms, recorded_ms = (1000 * median(times) for times in zip(*pairs, strict=True))
        print(f"  {name}: plain {plain_ms:.0f} ms, recorded {recorded_ms:.0f} ms")
        met &= check(
            f"  the median of {len(pairs)} pairs, at most 2%",
            f"{median(changes):+.1f}% (95% interval {low:+.1f} to {high:+.1f})",
            median(changes) <= 2,
        )
    return met
