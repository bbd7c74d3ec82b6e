"""Each way of installing, used from outside the checkout."""

import os
import re
import shlex
import shutil
import site
import sys
from pathlib import Path

import pytest
from test_docs import broken

from bench.histories import like_steps
from bench.trace_writers import write_snapshot
from support import BUILD, EBBTIDE, MLP, ROOT, ebbtide, run, summary, thorough

SCRIPT = ROOT / "tests" / "scripts" / "cpu_edge_cases.py"
QUICKLY = {"CFLAGS": "-O0", "MAKEFLAGS": "", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def make(*words):
    return run("make", "-s", "-C", ROOT, f"BUILD={BUILD}", *words, env={"MAKEFLAGS": ""})


def pip(python, *words, **env):
    run(sys.executable, "-m", "pip", "--python", python, *words, env={**QUICKLY, **env})


def environment(path):
    """A new Python that sees this one's torch, but not its hook."""
    run(sys.executable, "-m", "venv", "--without-pip", path)
    (packages,) = Path(path).glob("lib/python*/site-packages")
    places = [
        place for place in sys.path if place in site.getsitepackages() or "-packages" in place
    ]
    (packages / "torch.pth").write_text("\n".join(places) + "\n")
    return Path(path).resolve() / "bin" / "python"


def sources():
    """A repository of the working tree as it stands."""
    listed = run("git", "-C", ROOT, "ls-files", "-zco", "--exclude-standard").stdout
    for name in filter(None, listed.split("\0")):
        if (ROOT / name).is_file():
            Path("source", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path("source", name))
    git = ["git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Sources"]):
        run(*git, *words)
    return Path("source").resolve()


def check_the_loop(prefix, python):
    shutil.copy(SCRIPT.with_name("optimizers.py"), ".")
    command, script = prefix / "bin" / "ebbtide", [python, shutil.copy(SCRIPT, "."), "steady"]
    recorded = run(command, "record", "-o", "run.db", "--", *script).stdout
    run(command, "report", "run.db", "--budget", "50%", "--time-limit", "1s", "-o", "run.html")
    run(command, "plan", "run.db", "--budget", "50%", "--time-limit", "1s", "-o", "plan.db")
    ran = run(command, "run", "--plan", "plan.db", "--summary", "summary.json", "--", *script)
    assert ran.stdout == recorded != "" and summary()["steps_on_plan"] == 7
    assert "<svg" in Path("run.html").read_text()

    found = {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "ebbtide", env=found).stdout)
    run("cc", "-O2", shutil.copy(ROOT / "examples" / "mlp.c", "."), *flags, "-o", "mlp")
    assert str(prefix) in run("ldd", "mlp").stdout
    assert run(command, "run", "--budget", "4MiB", "--", "./mlp").stdout == run(MLP).stdout
    manual = list((prefix / "share" / "doc" / "ebbtide").rglob("*.md"))
    assert {page.name for page in manual} >= {page.name for page in (ROOT / "docs").glob("*.md")}
    assert not [link for page in manual for link in broken(page)]
    return script


def check_pips(python):
    script = check_the_loop(python.parents[1], python)
    assert "7 steps on plan" in run(*script, env={"EBBTIDE_PLAN": "plan.db"}).stderr
    module = run(python, "-c", "import ebbtide; print(ebbtide.__file__)").stdout
    assert module.startswith(str(python.parents[1]))
    pip(python, "uninstall", "-y", "ebbtide")
    assert not [path for path in python.parents[1].rglob("*ebbtide*") if path.is_file()]


def test_make_install_gives_a_tree_that_can_be_moved():
    places = ["PREFIX=/opt/it's here", f"DESTDIR={Path('stage').resolve()}"]
    make("install", *places)
    shutil.copytree("stage/opt/it's here", "moved")
    Path("stage/opt/it's here/bin/other").touch()
    make("uninstall", *places)
    assert [path.name for path in Path("stage").rglob("*") if path.is_file()] == ["other"]
    check_the_loop(Path("moved").resolve(), environment("python"))

    manual = Path("moved/share/man/man1/ebbtide.1").read_text().replace("\\-", "-")
    for name in re.findall(r"^  ([a-z]+)  ", ebbtide("--help").stdout, re.MULTILINE):
        options = set(re.findall(r" (--[a-z-]+)", ebbtide(name, "--help").stdout))
        assert f".SS ebbtide {name} " in manual
        assert all(option in manual for option in options - {"--help", "--usage"})


@thorough
def test_a_wheel_from_the_sdist_with_no_toolkit():
    python = environment("python")
    run(sys.executable, "-m", "build", "--sdist", "-o", ".", sources())
    (sdist,) = Path().glob("*.tar.gz")
    pip(python, "wheel", sdist, CUDA_HOME="/nowhere")
    (wheel,) = Path().glob("*-py3-none-linux_*.whl")
    pip(python, "install", wheel)
    command = python.with_name("ebbtide")
    assert run(command, "--version").stdout == f"ebbtide {wheel.name.split('-')[1]}\n"
    assert "lib/ebbtide/libyajl" in run("ldd", command).stdout
    assert b"cuMemCreate" in (python.parents[1] / "lib" / "libebbtide.so").read_bytes()
    check_pips(python)


@thorough
def test_a_git_url():
    python = environment("python")
    pip(python, "install", f"git+file://{sources()}")
    check_pips(python)


def test_every_command_in_the_readme():
    """Those that begin with make are run by .ci/run, since this test is within one of them."""
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    lines = [line.partition("#")[0].strip() for line in "".join(blocks).splitlines()]
    for line in filter(lambda line: line.startswith("make "), lines):
        assert re.search(rf"^make .* {line.split()[1]}$", (ROOT / ".ci" / "run").read_text(), re.M)
    python = environment("python")
    os.chdir(sources())
    Path("train.py").write_text("import sys; sys.argv += ['steady']\n" + SCRIPT.read_text())
    shutil.copy(SCRIPT.with_name("optimizers.py"), ".")
    write_snapshot(Path("oom.pickle"), like_steps(), 10_000)
    env = {**QUICKLY, "PATH": f"{python.parent}:{os.environ['PATH']}"}
    for line in lines:
        if line.startswith("pip "):
            pip(python, *line.split()[1:])
        elif not line.startswith("make"):
            done = run("sh", "-c", line, env=env)
    assert "7 steps on plan" in done.stderr
    assert all("<svg" in Path(name).read_text() for name in ("oom.html", "memory.svg"))


def test_a_command_that_is_parted_from_its_library_says_so():
    Path("bin").mkdir()
    done = run(shutil.copy(EBBTIDE, "bin"), "record", "--", "touch", "ran", status=125)
    assert "libebbtide.so" in done.stderr and os.listdir() == ["bin"]
    Path("link").symlink_to(EBBTIDE)
    run("./link", "record", "--", MLP)


def complete(*words):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))\n'
    script += '_ebbtide "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
    path = ROOT / "packaging" / "completion.bash"
    return run("bash", "-c", script, path, EBBTIDE, *words).stdout.split()


def test_completion():
    assert complete("re") == ["record", "report"]
    assert complete("plan", "--sw") == ["--swap", "--swap-scanned"]
    assert complete("export", "--format", "=", "ch") == ["chrome"]
    assert complete("ctl", "all", "sta") == ["status", "stats"]
    assert "bash" in complete("run", "--", "bas") and complete("run", "--", "ls", "--b") == []


@pytest.mark.parametrize("option", ["--swap", "--place"])
def test_completion_knows_every_strategy(option):
    Path("one.csv").write_text("id,lower,upper,size\na,0,1,1\n")
    message = ebbtide("report", "one.csv", option, "?", status=2).stderr
    assert set(message.partition("choose from")[2].replace(",", "").split()) == set(
        complete("report", option, "")
    )
