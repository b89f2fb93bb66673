"""Looks at the stack as each function starts: to count eliminated calls, and to hold `explain` to its word."""

from collections import Counter

from greenlet import getcurrent

from tco import explain
from tco.core.flags import KIND
from tco.core.frames import is_ours, position_in
from tco.core.marks import origin_of
from tco.tailcalls.runtime.plans import CopyMark

_DELEGATIONS = "await ", "yield from "


class Watch:
    def __init__(self, source, filename):
        self.source, self.filename = source, filename
        self.depths = []
        self.ways = Counter()
        self.complaint = None
        self._verdicts = {}
        self._decorated_lines = set()
        self._ending_lines = set()

    def expect(self, functions):
        """Take the verdicts for the program's functions, as names are bound at the start."""
        lines = self.source.splitlines()
        # A `partial` has no frame to show that it came between, and a callee with history starts a loop of its own.
        if any(word in self.source for word in ("Forward(", "instance(", "dispatched(", "partial(", "_with_history")):
            return
        is_rebound = any(word in self.source for word in ("global ", "nonlocal f", ".update(", "= wrap", "reload("))
        is_rebound |= any(f".f{number} = " in self.source for number in range(4))
        for function in functions:
            explanation = explain(function)
            if explanation.backend:
                self._decorated_lines.update(line for *_, line in function.__code__.co_lines())
            if all(call.runs == "ordinary" for call in explanation.calls):
                self._ending_lines.update(line for *_, line in function.__code__.co_lines())
            for call in explanation.calls:
                if not explanation.backend:
                    verdict = "undecorated tail" if call.tail else None
                elif call.runs == "ordinary":
                    verdict = None
                else:
                    is_certain = not is_rebound and "at run time" not in (call.remark or "")
                    verdict = "named" if call.callee[:-1] == "f" and is_certain else "computed"
                for keyword in _DELEGATIONS if function.__code__.co_flags & KIND else [""]:
                    if lines[call.line - 1][: call.column - 1].endswith(keyword):
                        place = call.line, call.column - 1 - len(keyword)
                        self._verdicts[place] = None if place in self._verdicts else verdict

    def __call__(self, frame):
        self.ways["segment"] += getcurrent().parent is not None
        self.ways["explicit stack"] += ".refuel" in frame.f_code.co_varnames
        if frame.f_trace:
            pass
        elif frame.f_trace_lines:
            frame.f_trace_lines = False  # A mark that keeps nothing alive, and does nothing without a debugger.
            self.ways["trampoline"] += frame.f_back is not None and is_ours(frame.f_back.f_code)
        else:
            self.ways["jump"] += 1
        origin = origin_of(frame.f_code)
        self.ways["fused cycle"] += isinstance(origin, CopyMark) and origin.member_at(frame.f_lasti) != origin.code
        self.ways["direct call"] += (
            frame.f_back is not None
            and frame.f_back.f_code.co_flags & KIND == 0
            and all(isinstance(origin_of(caller.f_code), CopyMark) for caller in (frame, frame.f_back))
        )
        frames = []
        while frame and frame.f_code.co_name != "_start":
            if not is_ours(frame.f_code):
                frames.append(frame)
            frame = frame.f_back
        self.depths.append(sum(caller.f_code.co_filename == self.filename for caller in frames))
        # While Python closes a chain of generators, it leaves some of them off the stack.
        is_closing = any(
            caller.f_code.co_name == "_attempt" and caller.f_locals["name"] in ("close", "throw_exit")
            for caller in frames[-1:]
        )
        if self._verdicts and not is_closing:
            self._check([self._place(caller) for caller in reversed(frames[:3])])

    def _place(self, frame):
        code = frame.f_code
        if code.co_filename != self.filename:
            return None, None
        line, _, column, _ = position_in(code, frame.f_lasti)
        return line, column

    def _check(self, places):
        """The frame that starts a loop stays under it. So it takes two eliminated calls in a row to show a fault."""
        if len(places) < 3 or places[2][0] in self._ending_lines:  # A function that ends its chain needs no copy.
            return
        (first, second), lines = map(self._verdicts.get, places[:2]), [line for line, _ in places]
        reaches_decorated = [line is not None and line in self._decorated_lines for line in lines[1:]]
        first_is_gone = first == "named" or (first == "computed" and reaches_decorated[0])
        if first_is_gone and (second == "named" or (second and reaches_decorated[1])):
            self.complaint = f"the calls at lines {lines[0]} and {lines[1]} are reported as eliminated, and use stack"
