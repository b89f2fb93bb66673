"""An in-order walk of a search tree that leans far to the right, as nearly sorted input makes it."""

from tco import tco


class Node:
    def __init__(self, left, key, right):
        self.left, self.key, self.right = left, key, right


@tco
def walk(node, visit):
    if node is not None:
        walk(node.left, visit)
        visit(node.key)
        return walk(node.right, visit)


def walk_loop(node, visit):
    while node is not None:
        walk(node.left, visit)
        visit(node.key)
        node = node.right


def balanced(low, high):
    middle = (low + high) // 2
    return None if low == high else Node(balanced(low, middle), middle, balanced(middle + 1, high))


def sample():
    tree = None
    for key in range(79_999, 0, -8):
        tree = Node(balanced(key - 7, key), key, tree)
    return tree


def run(tree):
    keys = []
    walk(tree, keys.append)
    return keys
