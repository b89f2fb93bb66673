"""The links that start a function on a stack of its own, as a task or in a thread, and so are no part of a cycle."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tco.lint.graph.links import Caller, CallLink, Route
from tco.lint.names.library import CALLBACK_SCHEDULERS, THREAD_CLASSES
from tco.lint.source.files import SourceFile
from tco.lint.source.outline import FALSE, Call, Scope, Site, last_name


def mention_eager_factory(files: Iterable[SourceFile]) -> bool:
    """Whether any task may start on its maker's stack, by asyncio's eager factory or by one of the project's own."""
    return any(
        b"eager_task_factory" in file.content
        or (b"set_task_factory" in file.content and b"eager_start" in file.content)
        for file in files
    )


def scheduled_among(
    links: list[CallLink],
    schedulers: list[Site[Call]],
    file: SourceFile,
    callees: Callable[[CallLink], list[Caller]],
    tasks_are_eager: bool,
) -> set[CallLink]:
    """Of one function's links, those that its calls of `schedulers` leave to an event loop or another thread."""
    if not _starts_its_threads(schedulers[0].scope.function):
        schedulers = [site for site in schedulers if last_name(site.expression) not in THREAD_CLASSES]
    calling_back = {site for site in schedulers if last_name(site.expression) in CALLBACK_SCHEDULERS}
    scheduled = {link for link in links if link.route is Route.LIBRARY and link.site in calling_back}
    task_makers = [site for site in schedulers if site not in calling_back and not _starts_at_once(site.expression)]
    if task_makers and not tasks_are_eager:
        handed_off = file.calls_handed_to(task_makers)
        scheduled.update(
            link
            for link in links
            if link.site.end in handed_off
            and type(link.site.expression) is Call
            and all(callee.function.is_async for callee in callees(link))  # Any other has run before the hand-off.
        )
    return scheduled


def _starts_its_threads(function: Scope) -> bool:
    """Whether a function calls a `start()`, and no `run()`, which would call a thread's target on the same stack."""
    called = {last_name(site.expression) for site in function.calls if not site.expression.all_arguments}
    return "start" in called and "run" not in called


def _starts_at_once(call: Call) -> bool:
    return any(name == "eager_start" and value is not FALSE for name, value in call.keywords)
