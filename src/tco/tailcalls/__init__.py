"""`@tco`: the decorator, `strict` and `explain`, over two backends and one runtime."""
