"""Three functions that call each other. One decorator covers the whole cycle."""

from tco import tco


@tco
def countdown(n: int, calls: int = 0) -> int:
    if n == 0:
        return calls
    return bounce_one(n - 1, calls + 1)


def bounce_one(n: int, calls: int) -> int:
    return bounce_two(n, calls + 1)


def bounce_two(n: int, calls: int) -> int:
    return countdown(n, calls + 1)


if __name__ == "__main__":
    print(f"{countdown(1_000_000):,} calls deep")
