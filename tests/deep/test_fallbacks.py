"""What is left when something that `@stacksafe` leans on is missing."""

import sys

import pytest
from support import UNKNOWN_SYSTEM, python

PROGRAM = """
import asyncio, functools, sys, threading
from tco import stacksafe

plain = stacksafe(lambda n: n and 1 + plain(n - 1))
through_c = stacksafe(lambda n: n and 1 + sum(map(through_c, [n - 1])))
detour = lambda hops, n: detour(hops - 1, n) if hops else long_round(n)
long_round = stacksafe(lambda n: n and 1 + detour(400, n - 1))
bounded = stacksafe(lambda n: n and 1 + bounded(n - 1), max_depth=3000)

@stacksafe
def items(n):
    if n:
        yield from items(n - 1)
        yield from [300] * (n % 300 == 0)

@stacksafe
async def waits(n):
    return 1 + await waits(n - 1) if n else await asyncio.sleep(0, 0)

def main():
    print(plain(5000), through_c(15_000), long_round(20), sum(items(1200)), asyncio.run(waits(3000)), bounded(2999))
    try:
        bounded(3000)
    except RecursionError as error:
        print("max_depth=3000" in str(error))

main()
threading.Thread(target=main).start()
"""

DAMAGE = {
    "no ctypes": "import sys; sys.modules['ctypes'] = None",
    "no counter": "import sys; real = sys.getrecursionlimit; sys.getrecursionlimit = lambda: real() - 1",
    "an unknown system": UNKNOWN_SYSTEM,
    "no bytecode library": "import sys; sys.modules['bytecode'] = None",
    "a broken bytecode library": "import bytecode; bytecode.ConcreteBytecode.from_code = lambda *_, **__: 1 / 0",
    "no gc.callbacks": "import gc; del gc.callbacks",
    "no deprecated tables": "import dis, opcode; del opcode.hasjrel, opcode.hasjabs, opcode.HAVE_ARGUMENT",
    "an unknown version": "import tco.assembler.versions as versions; versions.SUPPORTED = False",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_it_still_works(damage):
    result = python("-c", DAMAGE[damage] + PROGRAM)
    assert (result.stdout, result.stderr) == ("5000 15000 20 1200 3000 2999\nTrue\n" * 2, "")


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports are new in 3.15")
@pytest.mark.parametrize("damage", ["", DAMAGE["no ctypes"], DAMAGE["no bytecode library"]])
def test_with_lazy_imports(damage):
    result = python("-X", "lazy_imports=all", "-c", damage + PROGRAM)
    assert (result.stdout, result.stderr) == ("5000 15000 20 1200 3000 2999\nTrue\n" * 2, "")
