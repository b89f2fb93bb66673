"""Recursion by way of a task or a thread uses no stack. `check` must agree with a deep run."""

import asyncio

import pytest

WALK = """\
import asyncio
from asyncio import create_task, gather
async def same(coroutine): return await coroutine
async def walk(n):
 if n:
  {}
  return 1
"""
OWN_STACK = [
    "await asyncio.create_task(walk(n - 1))",
    "task = create_task(walk(n - 1), name='é'); await task",
    "await asyncio.get_running_loop().create_task(walk(n - 1))",
    "async with asyncio.TaskGroup() as group: group.create_task(walk(n - 1))",
    "await asyncio.ensure_future(walk(n - 1))",
    "await gather(walk(n - 1), walk(0))",
    "await gather(*(walk(m) for m in [n - 1]))",
    "rest = [walk(m) for m in [n - 1]]; await gather(*rest)",
    "rest = []; rest.append(walk(n - 1))\n  if rest: await gather(*rest)",
]
SAME_STACK = [
    "await walk(n - 1)",
    "await gather(asyncio.sleep(0, await walk(n - 1)))",
    "rest = walk(n - 1); await (rest if n else create_task(rest))",
    "await same(walk(n - 1)); await gather(walk(0))",
]


@pytest.mark.parametrize("statement", OWN_STACK + SAME_STACK)
def test_tasks(run, statement):
    source, program = WALK.format(statement), {}
    exec(source, program)
    try:
        overflows = not asyncio.run(program["walk"](1500))
    except RecursionError:
        overflows = True
    assert overflows == (statement in SAME_STACK)
    assert run("check", "--unprotected", "--possible", "a.py", files={"a.py": source}).status == overflows


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("async def f(): await asyncio.create_task(f(), eager_start=True)", 1),
        ("def f(): return asyncio.create_task(f())", 1),
        ("class Pool:\n async def create_task(self, job): await job\nasync def f(p): await p.create_task(f(p))", 1),
        ("class Node:\n async def f(s): await asyncio.gather(*[child.f() for child in s.children])", 0),
        ("def f(loop): loop.call_later(1, f, loop)", 0),
        ("def f(): threading.Timer(1, lambda: f()).start()", 0),
        ("def f(): thread = threading.Thread(target=f); thread.start()", 0),
        ("def f(): threading.Thread(target=f).run()", 1),
        ("def f(): thread = threading.Thread(target=f); thread.run() if thread else thread.start()", 1),
        ("def make(): return threading.Thread(target=f)\ndef f(): make().run()", 1),
        ("def f(pool): pool.submit(print, f(pool))", 1),
    ],
)
def test_other_ways_to_schedule(run, source, status):
    files = {"a.py": f"import asyncio, threading\n{source}"}
    assert run("check", "--unprotected", "--possible", "a.py", files=files).status == status


@pytest.mark.parametrize(
    "factory", ["asyncio.eager_task_factory", "lambda loop, job: asyncio.Task(job, loop=loop, eager_start=True)"]
)
def test_an_eager_factory_in_any_file_keeps_tasks_on_the_stack(run, factory):
    files = {"a.py": WALK.format("await gather(walk(n - 1))"), "b.py": f"loop.set_task_factory({factory})"}
    assert run("check", "--unprotected", "--possible", ".", files=files).status == 1
