"""A budget and no plan: Hugging Face's Trainer, a job too large for the GPU, and enable()."""

from __future__ import annotations

import hashlib
import shutil
import sys
from collections.abc import Mapping

from bench.common import BUILD, EBBTIDE, MIB, ROOT, Command, example
from bench.gpu.job import COMPILE_LIMIT_S, Job, Trained, mib, ms, workload
from bench.gpu.part import Failed, Part

TRAINER = "--layers 6 --width 768 --vocabulary 8192 --batch 16 --tokens 512 --steps 160 --every 80"
TINY_TRAINER = "--layers 2 --width 256 --vocabulary 512 --batch 32 --steps 10 --every 5"
GPT2, TINY_GPT2 = "--batch 8 --tokens 1024", "--layers 2 --width 256 --vocabulary 512 --batch 16"
SHARE, TINY_SHARE = 0.6, 0.85  # of what a job needs; in a tiny one, much is too small to swap
RECORDED_STEPS = 3


def check_trainer(part: Part) -> None:
    options = (TINY_TRAINER if part.tiny else TRAINER).split()
    steps = int(options[options.index("--steps") + 1])
    digests: dict[str, list[str]] = {}

    def train(name: str, *launcher: object) -> list[str]:
        """The digests of its checkpoints, which are too large to keep."""
        script = example("trainer", *options, "--device", "cuda", "--output", name)
        part.run(name, [*launcher, *script], limit_s=COMPILE_LIMIT_S)
        if name not in digests:
            files = sorted((part.directory / name).glob("checkpoint-*/model.safetensors"))
            digests[name] = [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]
            shutil.rmtree(part.directory / name)
        return digests[name]

    def budget_bytes() -> int:
        train("trainer-recorded", EBBTIDE, "record", "-o", "trainer.db", "--steps", 4, "--")
        peak_bytes = part.ask("trainer-info", "info", "trainer.db")["peak_load_bytes"]
        return int(peak_bytes * (TINY_SHARE if part.tiny else SHARE))

    def budgeted() -> list[str]:
        planning = "wait" if part.tiny else "background"
        words = ["--budget", budget_bytes(), "--planning", planning, "--summary", "trainer.json"]
        return train("trainer-budgeted", EBBTIDE, "run", *words, "--")

    with part.item("Trainer: steps on plan", "one plan, and over half of the steps") as item:
        budgeted()
        s = part.read("trainer.json")
        figure = f"{s['steps_on_plan']} on, {s['steps_off_plan']} off, {s['plans_made']} made"
        met = s["plans_made"] == 1 and 2 * s["steps_on_plan"] > steps and not s["fault"]
        item.judge(met, figure, s["fault"] or s["no_plan_because"] or s["off_plan_because"] or "")
    with part.item("Trainer: the budget", "held") as item:
        budgeted()
        peak_bytes = part.read("trainer.json")["peak_bytes"]
        item.judge(peak_bytes <= budget_bytes(), f"{mib(peak_bytes)} of {mib(budget_bytes())}")
    with part.item("Trainer: results as stock's", "byte-identical checkpoints") as item:
        part.need_gpu("its kernels compute nothing")
        ours, stock = budgeted(), train("trainer-stock")
        item.judge(len(stock) == 2 and ours == stock, f"{len(ours)} compared", "they differ")


def check_too_large(part: Part) -> None:
    options = TINY_GPT2 if part.tiny else GPT2
    job = Job(part, "large", example("gpt2", *options.split()), 6 if part.tiny else 12)

    def with_less_memory() -> tuple[Command, Mapping[str, str]]:
        """Each process has a double to itself, so there the device is made smaller."""
        stock = job.stock()
        outside_bytes = stock.figures["device_bytes"] - stock.held_bytes
        share = TINY_SHARE if part.tiny else SHARE
        free_bytes = outside_bytes + int(stock.held_bytes * share) // MIB * MIB
        if part.double:
            return [], {"CUDA_DOUBLE_DEVICE_BYTES": str(free_bytes)}
        return workload("limit_memory", free_bytes), {}

    def train(how: str, *words: object) -> Trained:
        launcher, env = with_less_memory()
        return job.train(how, [*launcher, EBBTIDE, *words, "--"], env, COMPILE_LIMIT_S)

    def planned() -> Trained:
        words = ["--budget", "auto", "--planning", "wait", "--summary", "large.json"]
        trained = train("planned", "run", *words)
        trained.summary = part.read("large.json")
        return trained

    with part.item("too large: stock", "runs out of memory") as item:
        launcher, env = with_less_memory()
        ran = part.attempt("large-crowded", [*launcher, *job.command("large-crowded")], env)
        if ran.status and "out of memory" not in ran.errors:
            raise Failed(ran.trouble())
        item.judge(bool(ran.status), "it does" if ran.status else "it fits")
    with part.item("too large: recorded", "every step, and its paging marked") as item:
        train("paged", "record", "--budget", "auto", "-o", "large.db")
        info = part.ask("large-paged-info", "info", "large.db")
        met = info["steps"] == job.steps and info["paging_ns"] > 0
        item.judge(met, f"{info['steps']} steps")
    with part.item("too large: a step as recorded, and stock's") as item:
        part.need_gpu()
        info = part.ask("large-paged-info", "info", "large.db")
        item.note(f"{ms(info['step_ns'])}, {ms(job.stock().step_ns)}")
    with part.item("too large: steps on plan", f"all but the first {RECORDED_STEPS}") as item:
        s = planned().summary
        figure = f"{s['steps_on_plan']} on, {s['steps_off_plan']} off"
        met = s["steps_on_plan"] >= job.steps - RECORDED_STEPS
        item.judge(met, figure, s["no_plan_because"] or s["off_plan_because"] or "")
    with part.item("too large: results as stock's", "bit-identical") as item:
        job.judge_results(item, planned())


def check_enable(part: Part) -> None:
    with part.item("enable(restart=True)", "plans and runs on plan") as item:
        command = [
            sys.executable,
            ROOT / "tests" / "scripts" / "enable_api.py",
            "first",
            "cuda",
            "1GiB",
        ]
        env = {"PYTHONPATH": str(BUILD / "lib" / "ebbtide" / "python"), "EBBTIDE_PLANNING": "wait"}
        said = part.run("enabled", list(command), env).errors
        met = "3 steps on plan" in said and "in use on the GPU" in said
        item.judge(met, "it does" if met else "it does not", said[-200:])


def check(part: Part) -> None:
    check_trainer(part)
    check_too_large(part)
    check_enable(part)
