"""`record` and `run`, on programs that use the C API."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support import EBBTIDE, MLP, UNUSUAL_BEHAVIOR, document, ebbtide, refused, run, summary

SUMMARY = ("--summary", "summary.json", "--force")


def plan_for(*command, budget="50%"):
    ebbtide("record", "-o", "run.db", "--", *command)
    return document("plan", "run.db", "--budget", budget, "-o", "plan.db")


@pytest.mark.threads
def test_the_whole_loop():
    plain = run(MLP).stdout
    plan = plan_for(MLP)
    assert plan["link"]["origin"] == "measured"
    info = document("info", "run.db")
    assert (info["steps"], info["allocations"], info["kernels"]) == (6, 168, 168)
    assert info["peak_load_bytes"] == 14 * (512 << 10) + 12 * 4096

    assert ebbtide("run", "--plan", "plan.db", *SUMMARY, "--", MLP).stdout == plain
    ran = summary()
    assert (ran["steps_on_plan"], ran["steps_off_plan"]) == (5, 1)
    assert ran["off_plan_steps"] == [0]
    assert ran["peak_bytes"] <= ran["predicted_bytes"] == plan["footprint_bytes"]
    assert ran["moved_bytes"] - ran["paged_bytes"] == 5 * plan["moved_bytes"]

    for command in ([MLP], [EBBTIDE, "run", "--", MLP]):
        done = run(*command, env={"EBBTIDE_PLAN": "plan.db"})
        assert done.stdout == plain and "5 steps on plan, 1 off" in done.stderr
    assert sorted(p.name for p in Path().iterdir()) == ["plan.db", "run.db", "summary.json"]


def test_a_plan_from_exported_csv_finds_the_steps_by_their_ops():
    ebbtide("record", "--", MLP)
    ebbtide("export", "ebbtide.db", "-o", "run.csv")
    assert (
        document("info", "run.csv")["period_events"]
        == document("info", "ebbtide.db")["period_events"]
    )
    ebbtide("plan", "run.csv", "--swap", "none", "-o", "plan.db")
    assert ebbtide("run", "--plan", "plan.db", *SUMMARY, "--", MLP).stdout == run(MLP).stdout
    assert summary()["steps_on_plan"] >= 4


def test_a_plan_for_another_program_is_safe_and_says_so():
    plan_for(UNUSUAL_BEHAVIOR)
    done = ebbtide("run", "--plan", "plan.db", *SUMMARY, "--", MLP)
    assert done.stdout == run(MLP).stdout
    assert "no step ran on plan" in done.stderr and "another model" in done.stderr
    assert summary()["peak_bytes"] <= summary()["predicted_bytes"]


def test_a_budget_alone_pages_and_a_job_can_be_recorded_within_it():
    assert ebbtide("run", "--budget", "2MiB", *SUMMARY, "--", MLP).stdout == run(MLP).stdout
    assert summary()["peak_bytes"] == 2 << 20 and summary()["paged_bytes"] > 0
    ebbtide("record", "--budget", "2MiB", "--steps", "3", "--", MLP)
    assert document("info", "ebbtide.db")["steps"] == 3
    assert "out of memory" in ebbtide("run", "--budget", "1MiB", "--", MLP, status=1).stderr


@pytest.mark.parametrize(
    ("how", "status", "ending"),
    [
        ("_exit", 7, "exited with status 7"),
        (int(signal.SIGKILL), 137, "killed by signal 9"),
        (int(signal.SIGSEGV), 139, "killed by signal 11"),
        (int(signal.SIGABRT), 134, "killed by signal 6"),
    ],
)
def test_however_it_ends_the_trace_opens_and_the_status_is_its_own(how, status, ending):
    no_core = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0))}
    ebbtide("record", "-o", "run.db", "--", UNUSUAL_BEHAVIOR, how, status=status, **no_core)
    info = document("info", "run.db")
    assert info["steps"] == 5 and info["ending"].startswith(ending)
    ebbtide("plan", "run.db", "--budget", "50%", "-o", "plan.db")
    ebbtide(
        "run", "--plan", "plan.db", *SUMMARY, "--", UNUSUAL_BEHAVIOR, how, status=status, **no_core
    )
    assert summary()["steps_on_plan"] == 4


def waiting_recorder():
    command = [EBBTIDE, "record", "-o", "run.db", "--", UNUSUAL_BEHAVIOR, "wait"]
    recorder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    return recorder, int(recorder.stdout.readline())


def test_standard_input_is_the_programs():
    recorder, _ = waiting_recorder()
    recorder.communicate("y")
    assert recorder.returncode == 0


def test_a_signal_is_passed_on():
    recorder, _ = waiting_recorder()
    with recorder:
        recorder.terminate()
        assert recorder.wait() == 128 + signal.SIGTERM
    assert document("info", "run.db")["steps"] == 5


def test_an_orphaned_spool_is_recovered():
    recorder, program = waiting_recorder()
    with recorder:
        time.sleep(0.3)
        recorder.kill()
        os.kill(program, signal.SIGKILL)
    assert not Path("run.db").exists()
    assert "import" in refused("record", "-o", "run.db", "--", "true", status=125)
    ebbtide("import", "run.db.spool", "-o", "run.db")
    info = document("info", "run.db")
    assert info == document("info", "run.db.spool")
    assert info["steps"] == 5 and info["command"].endswith("unusual_behavior wait")


def test_a_full_spool_stops_the_recording_and_not_the_program():
    limited = 'ulimit -f 300; exec "$0" threads'  # 512-byte blocks: too few for the larger chunks
    done = ebbtide("record", "--", "sh", "-c", limited, UNUSUAL_BEHAVIOR)
    assert done.stderr.count("recording stops here") == 1
    info = document("info", "ebbtide.db")
    assert info["steps"] == 5 and info["lost_events"] > 0


@pytest.mark.threads
def test_threads_are_recorded_whole_and_run_safely():
    plan_for(UNUSUAL_BEHAVIOR, "threads")
    info = document("info", "run.db")
    assert info["allocations"] == 12 + 60 + 80_000 and info["kernels"] == 60 + 80_000
    assert info["peak_load_bytes"] < (12 << 20) + 4 * 5064
    ebbtide("run", "--plan", "plan.db", "--", UNUSUAL_BEHAVIOR, "threads")


def test_a_forked_child_has_a_copy_of_its_own_and_is_not_recorded():
    plan_for(UNUSUAL_BEHAVIOR, "fork")
    assert document("info", "run.db")["steps"] == 7
    ebbtide("run", "--plan", "plan.db", *SUMMARY, "--", UNUSUAL_BEHAVIOR, "fork")
    assert summary()["steps_on_plan"] == 6


def test_closed_standard_streams_never_become_our_files():
    plan_for(UNUSUAL_BEHAVIOR)
    closed = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", EBBTIDE]
    run(*closed, "run", "--plan", "plan.db", *SUMMARY, "--", UNUSUAL_BEHAVIOR, "chatty")
    assert summary()["steps_on_plan"] == 4
    run(*closed, "record", "--", UNUSUAL_BEHAVIOR, "chatty")
    assert document("info", "ebbtide.db")["steps"] == 5


def test_a_program_that_closes_our_files_is_stopped():
    no_core = ["sh", "-c", 'ulimit -c 0; exec "$0" close', UNUSUAL_BEHAVIOR]
    done = ebbtide("run", "--budget", "4MiB", "--", *no_core, status=134)
    assert "has closed the files" in done.stderr


def test_each_process_has_its_own_timeline():
    both = '"$0" >/dev/null; echo y | "$1" wait'
    pid = ebbtide("record", "--", "sh", "-c", both, MLP, UNUSUAL_BEHAVIOR).stdout.strip()
    assert document("info", "ebbtide.db")["steps"] == 6
    assert document("info", "ebbtide.db", "--pid", pid)["steps"] == 5


def test_what_would_stop_a_run_is_found_before_it():
    plan_for(MLP)
    ran = ["--", "touch", "ran"]
    assert "No such file" in refused("record", "-o", "nowhere/run.db", *ran, status=125)
    assert "--force" in refused("record", "-o", "run.db", *ran, status=125)
    assert "No such file" in refused("record", "--", "./absent", status=127)
    assert "Permission denied" in refused("record", "--", "./run.db", status=126)
    assert "--plan" in refused("run", *ran, status=125)
    assert "holds a trace" in refused("run", "--plan", "run.db", *ran, status=125)
    planned = ["run", "--plan", "plan.db"]
    assert "lowest possible" in refused(*planned, "--budget", "1MiB", *ran, status=125)
    assert "No such file" in refused(*planned, "--summary", "nowhere/s", *ran, status=125)
    assert "swap file" in refused(*planned, *ran, status=125, env={"EBBTIDE_SWAP_DIR": "nowhere"})
    assert "absent" in run(MLP, status=125, env={"EBBTIDE_PLAN": "absent"}).stderr


def test_a_program_that_ebbtide_cannot_see_gets_a_warning():
    assert "no events" in ebbtide("record", "-q", "--", "true").stderr
    assert "nothing was applied" in ebbtide("run", "-q", "--budget", "1G", "--", "true").stderr


def test_a_block_may_share_a_page_that_is_pinned_in_slow_memory():
    ebbtide(
        "run", "--budget", "1536KiB", "--planning", "off", *SUMMARY, "--", UNUSUAL_BEHAVIOR, "loans"
    )
    assert summary()["peak_bytes"] <= 1536 << 10


def test_the_runtime_may_be_enabled_inside_an_op():
    assert (
        "of a budget of 4.00 MiB"
        in run(UNUSUAL_BEHAVIOR, "enable", env={"EBBTIDE_PLANNING": "off"}).stderr
    )
