"""Parameter lists, and argument lists that fit them, or now and then don't."""

from typing import NamedTuple

VARIABLES = ("a", "b", "c", "x", "y")
"""So few that one function's parameter is another's local, cell, free variable or global."""


class Signature(NamedTuple):
    positional: tuple[str, ...]
    only_positional: int
    keyword: tuple[str, ...]
    defaults: dict[str, str]
    rest: bool
    more: bool

    @classmethod
    def draw(cls, draw, continues):
        names = draw.sample(VARIABLES, draw.pick(1, 2, 2, 3, 0))
        if continues:
            names.insert(draw.below(len(names) + 1), "then")
        if not draw.chance(55):
            return cls(tuple(names), 0, (), {}, False, False)
        count = len(names) - (draw.below(len(names) + 1) if draw.chance(35) else 0)
        optional = names[count - draw.below(count + 1) : count] + [name for name in names[count:] if draw.chance(60)]
        defaults = {name: "done" if name == "then" else draw.pick("7", "None", "V + 8", "[]") for name in optional}
        only = draw.below(count + 1) if draw.chance(30) else 0
        return cls(tuple(names[:count]), only, tuple(names[count:]), defaults, draw.chance(25), draw.chance(25))

    @property
    def names(self):
        return [*self.positional, *self.keyword, *["rest"] * self.rest, *["more"] * self.more]

    def written(self, receiver=None):
        def one(name):
            return f"{name}={self.defaults[name]}" if name in self.defaults else name

        parts = list(map(one, self.positional))
        if self.only_positional:
            parts.insert(self.only_positional, "/")
        parts += ["*rest"] if self.rest else ["*"] * bool(self.keyword)
        return ", ".join([*[receiver] * bool(receiver), *parts, *map(one, self.keyword), *["**more"] * self.more])

    def arguments(self, draw, value, forwarded=(), wrong=False):
        """`value(name)` writes what to pass for a parameter. `forwarded` are the caller's own collectors."""
        count = len(self.positional)
        if draw.chance(40):
            count -= draw.below(count + 1)
        while count < self.only_positional and self.positional[count] not in self.defaults:
            count += 1
        by_name = [*self.positional[max(count, self.only_positional) :], *self.keyword]
        by_name = [name for name in by_name if name not in self.defaults or draw.chance(50)]
        by_name = draw.sample(by_name, len(by_name))
        in_order = list(self.positional[:count])
        has_room = self.rest and count == len(self.positional)
        in_order += [None] * (draw.below(3) if has_room else 0)
        if self.more and draw.chance(50):
            by_name.append(draw.pick("extra", "rest", *self.positional[: self.only_positional]))
        if wrong:
            in_order, by_name = draw.pick(
                ([*in_order, None, None], by_name),
                (in_order[:-1], by_name[:-1]),
                (in_order, [*by_name, "unknown"]),
                (in_order, list(dict.fromkeys([*by_name, *self.positional[:1]]))),
            )

        first, named = [value(name) for name in in_order], [(name, value(name)) for name in by_name]
        if draw.chance(14):
            cut = draw.below(len(first) + 1) if draw.chance(40) else 0
            first[cut:] = [
                draw.pick("*({})", "*({})", "*[{}]", "*iter([{}])").format(
                    "".join(f"{argument}, " for argument in first[cut:])
                )
            ]
            if not named and draw.chance(25):
                return ", ".join([*first, "**{}"])
        if has_room and "rest" in forwarded and draw.chance(50):
            first.append("*rest[:2]")
        if wrong and draw.chance(25):
            return ", ".join([*first, draw.pick("*n", "**n", "**{n: n}", "**{'k': 1}, **{'k': 2}")])
        if named and draw.chance(12):
            return ", ".join([*first, "**{" + ", ".join(f"{name!r}: {text}" for name, text in named) + "}"])
        last = ["**more"] if self.more and "more" in forwarded and not named and draw.chance(60) else []
        return ", ".join([*first, *(f"{name}={text}" for name, text in named), *last])
