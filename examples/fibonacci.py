"""Accumulator Fibonacci: the self call becomes a jump."""

from tco import explain, tco


@tco
def fibonacci(n: int, current: int = 0, following: int = 1) -> int:
    if n == 0:
        return current
    return fibonacci(n - 1, following, current + following)


if __name__ == "__main__":
    print("fibonacci(10) is", fibonacci(10))
    print(f"fibonacci(100,000) has {fibonacci(100_000).bit_length():,} bits")
    print(explain(fibonacci))
