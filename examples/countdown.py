"""A countdown as a `Trampoline`: a description of a million steps, which runs in constant stack and memory."""

from collections.abc import Generator

from tco import Trampoline, trampolined


def countdown(n: int) -> Trampoline[str]:
    if n == 0:
        return Trampoline.done("lift-off")
    return announce(n).flat_map(lambda _: countdown(n - 1))


def announce(n: int) -> Trampoline[None]:
    return Trampoline.delay(lambda: print(n)) if n <= 3 else Trampoline.done(None)


@trampolined
def countdown_with_yield(n: int) -> Generator[Trampoline[None], None, str | Trampoline[str]]:
    if n == 0:
        return "lift-off"
    yield announce(n)
    return countdown_with_yield(n - 1)


if __name__ == "__main__":
    launch = countdown(1_000_000)
    print("Nothing has run yet:", launch)
    print(launch.run())
    print("The same in generator notation:")
    print(countdown_with_yield(1_000_000).run())
