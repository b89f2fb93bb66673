"""Union-find with path halving: mostly short searches, and one very long one."""

from tco import tco


class DisjointSets:
    def __init__(self, size):
        self.parent = list(range(size))

    @tco
    def find(self, item):
        parent = self.parent
        if parent[item] == item:
            return item
        parent[item] = parent[parent[item]]
        return self.find(parent[item])

    def find_loop(self, item):
        parent = self.parent
        while parent[item] != item:
            parent[item] = parent[parent[item]]
            item = parent[item]
        return item

    def union(self, a, b):
        self.parent[self.find(a)] = self.find(b)


def sample():
    """A path of 10,000 items, and scattered edges among 10,000 more that only join items of the same parity."""
    path = [(item, item + 1) for item in range(9999)]
    return path + [(10_000 + n * 7919 % 10_000, 10_000 + (n * 7919 + 2) % 10_000) for n in range(10_000)]


def run(edges):
    sets = DisjointSets(20_000)
    for a, b in edges:
        sets.union(a, b)
    return len(set([sets.find(item) for item in range(20_000)]))
