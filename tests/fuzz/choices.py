"""The generator's only source of variety. A choice of 0 is always the simplest, which is what hypothesis shrinks to."""


class Choices:
    def __init__(self, below):
        self.below = below
        """Given a count, a number under it."""

    def chance(self, percent):
        return self.below(100) >= 100 - percent

    def pick(self, *options):
        return options[self.below(len(options))]

    def weighted(self, weights):
        """A key of `weights`."""
        number = self.below(sum(weights.values()))
        return next(key for key, weight in weights.items() if (number := number - weight) < 0)

    def sample(self, options, count):
        left = list(options)
        return [left.pop(self.below(len(left))) for _ in range(count)]
