"""One build on CUDA 12: on the doubles of 12.4, and against NVIDIA's own headers and CUPTI."""

import os
import re
import sys
from pathlib import Path

import pytest

from support import BUILD, ROOT, document, ebbtide, require_cuda, run, summary
from support.conformance import JOBS, PINNED, prepare, run_scenarios, scenarios
from support.cudart import TORCH
from support.doubles import DOUBLES, OLDEST, driver_env

require_cuda()

PROGRAMS = BUILD / "tests" / "programs" / "cuda"
HEADERS = ("cuda.h", "cupti_activity.h", "cupti_callbacks.h", "cupti_driver_cbid.h")
INCLUDES = "".join(f"#include <{header}>\n" for header in HEADERS)
CC = os.environ.get("CC", "cc")
WORK = "start end deviceId streamId correlationId"
# The fields that cupti/records.c reads, by the kind of record.
FIELDS = {
    "CONCURRENT_KERNEL": f"{WORK} name",
    "MEMCPY": f"{WORK} bytes copyKind",
    "MEMCPY2": f"{WORK} bytes copyKind",
    "MEMSET": f"{WORK} bytes",
    "MARKER": "flags timestamp id objectKind objectId.pt.threadId name",
}
CALLBACK_FIELDS = "callbackSite functionName symbolName correlationId"


def doctor(env, status=0):
    checks = document("doctor", "--python", "no-such-python", env=env, status=status)["checks"]
    return {check["name"]: check["found"] for check in checks}


@pytest.mark.parametrize("job", ["three streams", "plain async"])
def test_the_oldest_driver_records_plans_and_runs(job):
    planned = prepare(JOBS[job], Path().resolve(), oldest=True)
    assert document("info", planned.recording)["gpu"]["gaps"] == []
    many = [*scenarios(planned, "on plan", [0]), *scenarios(planned, "changing", [1], PINNED)]
    for outcome in run_scenarios([scenario.where(oldest=True) for scenario in many]):
        assert outcome.fault is None and outcome.summary["moved_bytes"], outcome.fault


def test_the_oldest_driver_with_peer_access():
    env = driver_env(oldest=True, devices=2, granularity=65536)
    program = (PROGRAMS / "multi_gpu", "together", "kernels")
    options = ("--budget", 50 * 65536, "--summary", "summary.json")
    assert ebbtide("run", *options, "--", *program, env=env).stdout == run(*program, env=env).stdout
    assert [device["moved_bytes"] > 0 for device in summary()["devices"]] == [True, True]


def test_a_new_driver_records_with_an_old_cupti():
    env = driver_env(cupti_version=22, granularity=1 << 18) | {"EBBTIDE_CUPTI": str(OLDEST)}
    ebbtide("record", "--", PROGRAMS / "forward_backward-bare", "marks", env=env)
    info = document("info", "ebbtide.db")
    assert info["kernels"] and not info["gpu"]["gaps"]


def test_an_old_cupti_that_is_taken_is_missing_data():
    env = driver_env(oldest=True, cupti_taken=1, granularity=1 << 18)
    done = ebbtide("record", "--", PROGRAMS / "forward_backward-bare", "marks", env=env)
    assert "another profiler or a debugger is using it" in done.stderr


def test_an_old_driver_is_not_given_a_new_cupti():
    found = doctor(driver_env(oldest=True))
    assert found["driver"].startswith("CUDA 12.4,") and found["cupti"] == "version 22, of CUDA 12"
    found = doctor(driver_env(oldest=True) | {"EBBTIDE_CUPTI": str(DOUBLES)}, status=1)
    assert found["cupti"].endswith("has no libcupti.so.12")


def test_a_driver_that_is_too_old_is_named():
    source = "int cuDriverGetVersion(int *version) { *version = 12020; return 0; }"
    run(CC, "-shared", "-fPIC", "-xc", "-", "-o", "libcuda.so.1", input=source)
    found = doctor({"LD_LIBRARY_PATH": str(Path().resolve())}, status=1)
    assert re.search(r"is for CUDA 12\.2, .* for CUDA 12\.4 or later", found["driver"])


@pytest.fixture(params=[Path(sys.prefix, "cuda-12.4"), TORCH.parent], ids=["12.4", "torch's"])
def wheels(request):
    if not Path(sys.prefix, "cuda-12.4").is_dir():
        pytest.skip("make test-oldest runs it")
    return request.param / "nvidia"


def own_headers():
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    found = run("scripts/cuda-headers", toolkit, cwd=ROOT).stdout.split()
    return [ROOT / directory for directory in found]


def headers_of(wheels):
    """The build's come last, for crt/."""
    return [wheels / "cuda_runtime" / "include", wheels / "cuda_cupti" / "include", *own_headers()]


def read_headers(directories):
    flags = [f"-I{directory}" for directory in directories]
    return run(CC, *flags, "-E", "-C", "-dD", "-", input=INCLUDES).stdout


def evaluate(directories, expressions):
    lines = "".join(f'printf("%lld\\n", (long long)({text}));\n' for text in expressions)
    source = f"{INCLUDES}#include <stddef.h>\n#include <stdio.h>\nint main(void) {{\n{lines}}}"
    run(CC, *(f"-I{d}" for d in directories), "-xc", "-", "-o", "evaluate", input=source)
    return run("./evaluate").stdout.split()


def field_layouts(directories):
    """The comment before each kind of record names the struct that this version delivers."""
    text = read_headers(directories)
    structs = {"CUpti_CallbackData": CALLBACK_FIELDS}
    for kind, fields in FIELDS.items():
        comment = text[: re.search(rf"\*/\s*CUPTI_ACTIVITY_KIND_{kind} +=", text).start()]
        structs[re.search(r"CUpti_Activity\w+", comment.rpartition("/**")[2])[0]] = fields
    assert len(structs) == len(FIELDS) + 1
    members = [(struct, field) for struct, fields in structs.items() for field in fields.split()]
    offsets = [f"offsetof({struct}, {field})" for struct, field in members]
    return evaluate(directories, offsets + [f"sizeof(({s} *)0)->{f}" for s, f in members])


@pytest.mark.oldest
def test_cupti_12_has_each_field_where_we_read_it(wheels):
    assert field_layouts(headers_of(wheels)) == field_layouts(own_headers())


@pytest.mark.oldest
def test_cuda_12_has_the_same_constants_and_sizes(wheels):
    """What it lacks is for functions that it lacks, errors that it never gives, or records."""
    source = "".join(path.read_text() for path in (ROOT / "src" / "lib" / "cuda").rglob("*.[ch]"))
    text = read_headers(headers_of(wheels))
    used = set(re.findall(r"\bCU\w+", source))
    constants = sorted(used & set(re.findall(r"^(?:#define | +)(CU\w+) +[=(\d]", text, re.M)))
    types = sorted(used & set(re.findall(r"^(?:typedef .*|\})[ *](CU\w+);", text, re.M)))
    assert len(constants) > 60 and {"CUDA_MEMCPY3D", "CUlaunchAttribute"} <= set(types)
    expressions = constants + [f"sizeof({name})" for name in types]
    old, new = (evaluate(d, expressions) for d in (headers_of(wheels), own_headers()))
    assert [text for text, a, b in zip(expressions, old, new, strict=True) if a != b] == []


@pytest.mark.oldest
def test_the_oldest_double_has_nothing_that_cuda_12_lacks(wheels):
    def exports(library):
        symbols = run("nm", "-D", "--defined-only", library).stdout
        return set(re.findall(r" (cu(?:pti)?[A-Z]\w*?)(?:_ptsz|_ptds)?\b", symbols))

    declared = re.findall(r"\w+", (wheels / "cuda_runtime" / "include" / "cuda.h").read_text())
    assert exports(OLDEST / "libcuda.so.1") - set(declared) == set()
    real = wheels / "cuda_cupti" / "lib" / "libcupti.so.12"
    assert exports(OLDEST / "libcupti.so.12") - exports(real) == set()


@pytest.mark.oldest
def test_a_real_cupti_12_is_accepted(wheels):
    found = doctor({"EBBTIDE_CUPTI": str(wheels / "cuda_cupti" / "lib")})
    assert re.fullmatch(r"version 2[26], of CUDA 12", found["cupti"])
