"""Many shallow calls: Euclid's algorithm."""

from tco import tco


@tco
def gcd(a, b):
    return a if b == 0 else gcd(b, a % b)


def gcd_loop(a, b):
    while b != 0:
        a, b = b, a % b
    return a


def sample():
    return [(a, b) for a in range(1000, 1200) for b in range(1, 101)]


def run(pairs):
    total = 0
    for a, b in pairs:
        total += gcd(a, b)
    return total
