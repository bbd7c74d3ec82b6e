"""Turns ebbtide on from inside a program, as a framework's configuration flag would."""

from __future__ import annotations

import ctypes
import functools
import gc
import os
import sys

from ebbtide_torch import library_path

_IGNORED_BYTES = 1 << 20  # libraries make a few tensors as they are imported
_HOST, _GPU = 1, 2  # as in ebbtide/ebbtide.h
_BY_COMMAND = ("EBBTIDE_SPOOL", "EBBTIDE_PLAN", "EBBTIDE_BUDGET")

_Arguments = tuple[bytes | None, bytes | None]
_enabled: list[tuple[int, _Arguments]] = []  # the process, and with what


class EnableError(RuntimeError):
    """The plan or the budget cannot be applied. The program may go on without."""


def _arguments(plan: str | os.PathLike[str] | None, budget: int | str | None) -> _Arguments:
    if isinstance(budget, bool) or not isinstance(budget, int | str | None):
        raise TypeError(
            f"budget is {budget!r}; give bytes as an int, a size as in '20GiB', or 'auto'"
        )
    words = (
        None if plan is None else os.fsencode(os.path.abspath(plan)),
        None if budget is None else os.fsencode(str(budget)),
    )
    if any(word and b"\0" in word for word in words):
        raise EnableError("the plan or the budget has a null character")
    return words


def _tensor_bytes() -> int:
    """In the CPU tensors that Python can see."""
    import torch

    sizes = {}
    for found in gc.get_objects():
        if not issubclass(type(found), torch.Tensor):  # isinstance would wake lazy proxies
            continue
        try:
            storage = found.untyped_storage()
            if storage.device.type == "cpu":
                sizes[storage.data_ptr()] = storage.nbytes()
        except (RuntimeError, ValueError):  # sparse, fake or not yet initialised
            continue
    return sum(sizes.values())


def _check_in_time() -> None:
    if "torch" not in sys.modules:
        return
    import torch

    if torch.cuda.is_initialized():
        raise EnableError(
            "it is too late: torch has initialised CUDA, so its allocator cannot be replaced; "
            "call ebbtide.enable() before the first use of a GPU"
        )
    if _tensor_bytes() > _IGNORED_BYTES:
        gc.collect()
    if (size_bytes := _tensor_bytes()) > _IGNORED_BYTES:
        raise EnableError(
            f"it is too late: {size_bytes / (1 << 20):.1f} MiB of tensors exist, which no plan or "
            "budget could cover; call ebbtide.enable() before making the model and the data"
        )


def _is_preloaded(library: ctypes.CDLL) -> bool:
    ours, first = (ctypes.cast(lib.dlsym, ctypes.c_void_p) for lib in (library, ctypes.CDLL(None)))
    return ours.value == first.value


def _why_no_restart() -> str | None:
    import multiprocessing

    main = sys.modules["__main__"]
    script = getattr(main, "__file__", None)
    if library_path() in os.environ.get("LD_PRELOAD", "") or set(library_path()) & set(" :"):
        return "the loader will not preload the library"
    if multiprocessing.parent_process():
        return "multiprocessing started it; restart its parent"
    if hasattr(sys, "ps1") or not script or not os.path.isfile(script) or not sys.orig_argv:
        return "it is not running a script"
    if os.path.realpath("/proc/self/exe") != os.path.realpath(sys.executable):
        return "Python is embedded in it"
    if not main.__spec__ and os.path.realpath(sys.argv[0]) != os.path.realpath(script):
        return "it has changed directory"
    return None


def _restart() -> None:
    if why := _why_no_restart():
        raise EnableError(f"this process cannot be started again, since {why}")
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    preload = ":".join(filter(None, (library_path(), os.environ.get("LD_PRELOAD"))))
    os.execve(sys.executable, sys.orig_argv, {**os.environ, "LD_PRELOAD": preload})


def _refuse_gpu() -> None:
    raise EnableError(
        "ebbtide cannot hold a GPU to a budget unless it is preloaded; pass restart=True to "
        f"ebbtide.enable(), or start Python with LD_PRELOAD={library_path()}"
    )


def _enable(arguments: _Arguments, restart: bool) -> int:
    import torch

    from ebbtide_torch import attach, build

    try:
        library = ctypes.CDLL(library_path(), mode=ctypes.RTLD_GLOBAL)
        build.adapter()
    except (OSError, build.BuildError) as error:
        raise EnableError(f"cannot attach to torch: {error}") from None
    has_gpu = attach.may_use_cuda()
    needs_preload = has_gpu and not _is_preloaded(library)
    if needs_preload and restart:
        _restart()
    why = ctypes.c_char_p()
    memories: int = library.ebb_enable(*arguments, ctypes.byref(why))
    if memories < 0:
        message = os.fsdecode(why.value or b"")
        raise EnableError(message + "; restart=True sees to that" * ("LD_PRELOAD" in message))
    if needs_preload and memories & _GPU:
        torch.cuda._lazy_call(_refuse_gpu)
    if memories == _GPU and not has_gpu:
        _log_once("warning: nothing will be applied: that is for a GPU, and torch has none")
    attach.install()
    return memories


@functools.cache
def _log_once(text: str) -> None:
    print(f"ebbtide: {text}", file=sys.stderr)


def enable(
    plan: str | os.PathLike[str] | None = None,
    budget: int | str | None = None,
    *,
    restart: bool = False,
) -> bool:
    """Run this process as `ebbtide run --plan PLAN --budget BUDGET` would.

    Call it before making tensors or using a GPU. With a budget and no plan, one is made as the
    program runs. A GPU needs the library preloaded; `restart` starts the script again from its
    beginning with that, if need be.

    Returns False, and changes nothing, if both are None, or if the `ebbtide` command or its
    variables have already said what to do. Raises EnableError if it cannot be done.
    """
    arguments = _arguments(plan, budget)
    if arguments == (None, None):
        return False
    if any(os.environ.get(name) for name in _BY_COMMAND):
        _log_once(
            "ebbtide.enable() is ignored, since the command line or the environment comes first"
        )
        return False
    if _enabled == [(os.getpid(), arguments)]:
        return True
    if _enabled and _enabled[0][0] == os.getpid():
        raise EnableError("it is too late: ebbtide is on already, with another plan or budget")
    if _enabled:
        raise EnableError("it is too late: this process was forked from one with ebbtide on")
    _check_in_time()
    if not _enable(arguments, restart):
        return False
    _enabled.append((os.getpid(), arguments))
    return True
