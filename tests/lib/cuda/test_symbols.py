"""The routes to the interposer, with NVIDIA's own libraries, which load without a GPU. They
are those of CUDA 13, or under the oldest torch those of CUDA 12."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from support import LIBRARY, ROOT, document, ebbtide, require_cuda, run
from support.cudart import CUDA, wheel_library

require_cuda()
pytestmark = pytest.mark.oldest

PRELOADED = {"LD_PRELOAD": str(LIBRARY)}
NEW_IN_13 = {f"cuMemcpy{kind}BatchAsync_v2{form}" for kind in ("", "3D") for form in ("", "_ptsz")}
QUEUES_WORK = re.compile(r"cu(Launch(?!HostFunc)|GraphLaunch|Memset|Memcpy(?!AtoH|HtoA|AtoA))")


def exports(library):
    return set(re.findall(r" (cu[A-Z]\w*)", run("nm", "-D", "--defined-only", library).stdout))


def symbols(*words, env, **options):
    script = ROOT / "tests" / "scripts" / "resolve_symbols.py"
    return json.loads(run(sys.executable, script, *words, env=env, **options).stdout)


def compiled(name, source, *flags):
    run(os.environ.get("CC", "cc"), "-xc", "-", "-xnone", "-o", name, *flags, input=source)
    return Path(name).resolve()


@pytest.fixture(scope="module")
def libcuda():
    fetched = Path(sys.prefix, "driver", "cuda-compat", "libcuda.so.1")
    if fetched.exists():
        return fetched
    if found := re.search(r"libcuda\.so\.1 .*=> (.*)", run("/sbin/ldconfig", "-p").stdout):
        return Path(found[1])
    assert not (os.environ.get("CI") and shutil.which("micromamba")), "no driver was installed"
    pytest.skip("no NVIDIA driver; see scripts/real-driver")


@pytest.fixture
def real(libcuda):
    return {"LD_LIBRARY_PATH": str(libcuda.parent)}


def test_every_wrapper_is_of_a_real_function(libcuda):
    assert len(exports(LIBRARY)) > 100
    is_13 = "cuCtxGetDevice_v2" in exports(libcuda)
    assert exports(LIBRARY) - exports(libcuda) == (set() if is_13 else NEW_IN_13)


def test_the_driver_and_torchs_cupti_have_all_that_we_call(real):
    env = real | {"EBBTIDE_CUPTI": str(wheel_library("cupti")), "CUDA_VISIBLE_DEVICES": ""}
    checks = document("doctor", "--python", "no-such-python", env=env)["checks"]
    found = {check["name"]: check["found"] for check in checks}
    assert found["driver"] == "it sees no GPU" and found["cupti"].endswith(f"of CUDA {CUDA}")


def test_each_route_gives_the_wrapper_of_what_it_would_have_given(libcuda, real):
    ours = exports(LIBRARY) & exports(libcuda)
    names = "\n".join(sorted(exports(libcuda) | NEW_IN_13))
    plain = symbols("driver", env=real, input=names)
    interposed = symbols("driver", env=real | PRELOADED, input=names)
    assert interposed["init"] == plain["init"]
    wrapped, spares = set(), set()
    for key, (code, status, place) in plain["answers"].items():
        if place and place[1] in ours:
            wrapped.add(place[1])
            place = ["libebbtide", place[1]]
        elif place and QUEUES_WORK.match(key):
            spares.add(place[1])
            place = ["libebbtide", None]
        assert interposed["answers"][key] == [code, status, place], key
    assert wrapped == ours
    assert "cuMemcpyHtoD" in spares  # the ABI before 3.2, which we do not read
    assert plain["answers"]["cuMemAlloc v2 12040 0"][2][1] == "cuMemAlloc_v2"
    assert plain["answers"]["cuLaunchKernel v2 12040 2"][2][1] == "cuLaunchKernel_ptsz"


def test_the_runtime_and_cublas_hold_only_wrappers(real):
    """The oldest torch is installed without cuBLAS."""
    clients = [wheel_library("cudart"), *filter(None, [wheel_library("cublasLt")])]
    plain = symbols("clients", *clients, env=real)
    interposed = symbols("clients", *clients, env=real | PRELOADED)
    assert interposed["codes"] == plain["codes"]
    for before, after in zip(plain["held"], interposed["held"], strict=True):
        wanted = {name for _, name in before} & exports(LIBRARY)
        assert {"cuLaunchKernel", "cuLaunchKernelEx"} <= wanted
        assert {name for owner, name in after if owner == "libebbtide"} - {None, "dlsym"} == wanted
        assert not {name for owner, name in after if owner == "libcuda"} & wanted


def test_a_program_that_links_the_driver_reaches_it_through_us(libcuda, real):
    source = """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int cuInit(unsigned), cuLaunchKernel(void);
        int main(void) {
            Dl_info info;
            dladdr((void *)cuLaunchKernel, &info);
            printf("%d %s", cuInit(0), info.dli_fname);
        }"""
    program = compiled("linked", source, "-fPIE", "-pie", libcuda, "-ldl")
    code, _ = run(program, env=real).stdout.split()
    assert ebbtide("record", "--", program, env=real).stdout.split() == [code, str(LIBRARY)]


def test_without_a_driver_no_cuda_function_is_found():
    plain = symbols("absent", env={})
    assert [place and place[0] for place in plain] == [None, None, "libc", "libc"] * 2
    assert symbols("absent", env=PRELOADED) == plain


def test_another_preloaded_library_is_kept_and_finds_the_next_definition():
    source = """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        int puts(const char *text) {
            int (*next)(const char *) = dlsym(RTLD_NEXT, "puts");
            return next == puts ? -1 : next("theirs") + next(text);
        }"""
    theirs = compiled("theirs.so", source, "-shared", "-fPIC", "-O0", "-ldl")
    program = compiled("hello", 'int puts(const char *); int main(void) { puts("hello"); }')
    done = ebbtide("run", "--budget", "1GiB", "--", program, env={"LD_PRELOAD": str(theirs)})
    assert done.stdout == "theirs\nhello\n"


def test_the_library_needs_only_libc():
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", LIBRARY).stdout)
    assert "libc" in needed
    assert set(needed) <= {"libc", "libdl", "libpthread", "ld"}
