"""Runtimes crash and hang, so they run in a process of their own."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class RuntimeFault(Exception):
    """The work raised an error, crashed or never ended."""


def _serve(work: Callable[[], Any], pipe: Connection) -> None:
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    try:
        pipe.send((True, work()))
    except Exception as error:
        pipe.send((False, f"{type(error).__name__}: {error}"))
    os._exit(0)  # some runtimes crash while they are unloaded


def isolated(work: Callable[[], _Result], seconds: float = 300) -> _Result:
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(work, theirs))
    child.start()
    theirs.close()
    try:
        if not ours.poll(seconds):
            raise RuntimeFault(f"it took more than {seconds} seconds")
        succeeded, answer = ours.recv()
    except EOFError:
        raise RuntimeFault("it crashed") from None
    finally:
        child.kill()
        child.join()
        ours.close()
    if not succeeded:
        raise RuntimeFault(answer)
    result: _Result = answer
    return result
