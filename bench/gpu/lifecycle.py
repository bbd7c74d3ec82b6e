"""ebbtide's overhead on a launch-bound step, and recording under signals and profilers."""

from __future__ import annotations

import signal

from bench.common import BUILD, EBBTIDE
from bench.gpu.job import Job, mib, mixed, ms
from bench.gpu.part import Failed, Part
from bench.gpu.recording import Recording

SMALL = ("--batch", 2, "--width", 64)
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
CUT_AT = 4


def check_overhead(part: Part) -> None:
    job = mixed(part, "overhead", *SMALL, steps=6 if part.tiny else 200)
    with part.item("P11 a launch-bound step: bare") as item:
        bare = job.stock()
        part.need_gpu()
        item.note(ms(bare.step_ns))
    preload = ["sh", "-c", 'LD_PRELOAD="$0 $LD_PRELOAD" exec "$@"', BUILD / "lib" / "libebbtide.so"]
    runs = {
        "only preloaded": lambda: job.train("preloaded", preload),
        "under --budget auto": lambda: job.under("budgeted", "--budget", "auto"),
        "recorded": job.recorded,
    }
    for name, run in runs.items():
        with part.item(f"P11 a launch-bound step: {name}") as item:
            trained, bare = run(), job.stock()
            part.need_gpu()
            item.note(f"{ms(trained.step_ns)} ({trained.slowdown(bare):+.1%})")
    with part.item("P11 device memory outside the arena") as item:
        summary, bare = runs["under --budget auto"]().summary, job.stock()
        part.need_gpu()
        stock_bytes = bare.figures["device_bytes"] - bare.held_bytes
        item.note(f"{mib(summary['outside_bytes'])}; outside stock's pool, {mib(stock_bytes)}")


def check_abnormal_runs(part: Part) -> None:
    def job(name: str, *options: object) -> Job:
        return mixed(part, name, *SMALL, *options)

    def beside_plain(trace: Recording) -> tuple[bool, str]:
        plain = job("plain").recording()
        plain.require_whole()
        return trace.kernels == plain.kernels, f"{trace.kernels} kernels of {plain.kernels}"

    launched = job("torchrun")
    launched.script[1:1] = TORCHRUN
    for name, whole in (("forked loaders", job("forked", "--workers", 2)), ("torchrun", launched)):
        with part.item(f"P12 {name}", "as many as without") as item:
            whole.recording().require_whole()
            item.judge(*beside_plain(whole.recording()))

    with part.item("P12 SIGTERM", f"opens, with {CUT_AT} steps and its ending") as item:
        cut = job("terminated", "--terminate", CUT_AT)
        command = [EBBTIDE, "record", "-o", "terminated.db", "--", *cut.command("terminated")]
        if (ran := part.attempt("terminated", command)).status != 128 + signal.SIGTERM:
            raise Failed(ran.trouble())
        info = part.ask("terminated-info", "info", "terminated.db")
        _, figure = beside_plain(Recording(part.directory / "terminated.db"))
        met = info["steps"] == CUT_AT and f"signal {signal.SIGTERM:d}" in info["ending"]
        item.judge(met, f"{info['steps']} steps, {figure}", info["ending"])

    with part.item("P12 record --steps", f"{CUT_AT} steps, and it runs on") as item:
        job("stopped").train(
            "recorded", [EBBTIDE, "record", "-o", "stopped.db", "--steps", CUT_AT, "--"]
        )
        trace = Recording(part.directory / "stopped.db")
        trace.require_whole()
        steps = part.ask("stopped-info", "info", "stopped.db")["steps"]
        same, figure = beside_plain(trace)
        item.judge(steps == CUT_AT and not same, f"{steps} steps, {figure}")

    with part.item("P12 torch.profiler", "all kernels, or a named gap") as item:
        trace = job("profiled", "--profile").recording()
        (same, figure), gaps = beside_plain(trace), trace.gaps
        item.add("pass" if same or gaps else "fail", figure, gaps[0] if gaps else "")


def check(part: Part) -> None:
    check_overhead(part)
    check_abnormal_runs(part)
