"""What stands in place of each tail call: any jumps, then an ordinary or a direct call, and then the slow path."""

from __future__ import annotations

import sys

from tco.analysis.bytecode_calls import Found
from tco.assembler import versions
from tco.assembler.instructions import Instruction, Replacements, label
from tco.core.binding import place
from tco.tailcalls.bytecode.direct_calls import write_direct_calls
from tco.tailcalls.bytecode.fast_jumps import FastJump, fast_jump
from tco.tailcalls.bytecode.guests import guest_at
from tco.tailcalls.bytecode.jumps import has_keywords, write_jump
from tco.tailcalls.bytecode.layout import TOKEN, Section
from tco.tailcalls.bytecode.operands import CallWriter
from tco.tailcalls.bytecode.slow_path import write_copy_slow_path, write_entry_slow_path
from tco.tailcalls.runtime.ordinary import open_calls
from tco.tailcalls.runtime.plans import Access, InlineCache
from tco.tailcalls.runtime.sites import Conventions, EntrySite, Learner, Site, conventions_of


def rewrite_calls(section: Section) -> tuple[Replacements, list[FastJump]]:
    """What replaces the section's tail calls, and which of them are fast jumps."""
    by_start: dict[object, list[Found]] = {}
    for found in section.body.tail_calls:
        by_start.setdefault(found.pair, []).append(found)
    replacements: Replacements = {}
    fast_jumps = []
    for number, calls in enumerate(by_start.values()):
        callee = calls[0].call.callee
        targets = [section.layout.sections[each] for written, each in section.member.jumps if written == callee]
        if len(targets) == 1 and (jump := fast_jump(section, calls, targets[0])):
            fast_jumps.append(jump)
            replacements |= jump.replacements()
            targets = []
        replacements |= _rewrite_call(section, number, calls, targets)
    return replacements, fast_jumps


def _rewrite_call(section: Section, number: int, calls: list[Found], targets: list[Section]) -> Replacements:
    plan, convention = section.member.plan, section.layout.convention
    loads = [load for load, _ in calls[0].pair[0] if versions.loads_method(load)]
    is_attribute = calls[0].call.callee.attribute is not None
    cache = plan.profile.learned.inline_caches.get(number) if convention else None
    is_pair = bool(loads) and all(_is_method_of_receiver(calls[0], each) for each in targets)
    is_pair &= not cache or Access.METHOD in cache.accesses
    usual = Access.METHOD if is_pair else Access.BOUND_METHOD if is_attribute else Access.FUNCTION
    cache = cache if cache and is_pair == (Access.METHOD in cache.accesses) else InlineCache(frozenset([usual]))

    replacements = {
        each: [versions.as_attribute_load(each), *versions.pair_with_null(each)] for each in loads * (not is_pair)
    }
    for found in calls:
        write = CallWriter(section, found)
        for target in targets:
            for access in dict.fromkeys([usual] if is_pair else [Access.FUNCTION, usual]):
                write_jump(write, target, access)
        options = plan.options.for_others()._replace(history=(convention or plan).options.history)
        conventions = conventions_of(write.site, section.ownership, options, plan.kind, has_keywords(write))
        if convention:
            learner = Learner(cache, plan.profile.learned, number, plan.code) if convention.has_fuel else None
            _write_in_copy(write, conventions, learner, is_pair)
        else:
            _write_in_entry(write, conventions, is_pair)
        replacements[found.instruction] = write.instructions
    return replacements


def _is_method_of_receiver(found: Found, target: Section) -> bool:
    """A guess, which only chooses the quicker guard: a method load gives a class's own functions no receiver."""
    code, shape = target.body.code, found.shape
    fits = shape and code.co_argcount and place(code, shape.with_receiver(True))
    is_through_class = found.call.callee.holder.name in code.co_qualname.split(".")
    return bool(fits) and "." in code.co_qualname and code.co_varnames[0] != "cls" and not is_through_class


def _write_in_entry(write: CallWriter, conventions: Conventions, is_pair: bool) -> None:
    code, ordinary = write.body.code, label()
    site = EntrySite(conventions, code, write.site, write.section.ownership.left_behind(write.site))
    checkpoint = label()
    write("LOAD_CONST", site)
    write("LOAD_ATTR", "counts")
    with write.calling(sys.getrefcount, 1):
        write("LOAD_CONST", open_calls(code))
        write("LOAD_ATTR", "token")
        write("COPY", 1)
        write("STORE_FAST", TOKEN)
    with write.or_else(checkpoint):
        write(*versions.operator("a[b]"))
    write("POP_JUMP_IF_NOT_NONE", ordinary)
    write("JUMP", checkpoint)
    write.land(checkpoint)
    write("LOAD_CONST", site)
    write("LOAD_METHOD", "is_short")
    write.call(0)
    write("POP_JUMP_IF_TRUE", ordinary)
    write_entry_slow_path(write, site, is_pair)
    write.place(ordinary, write.like.becomes(write.like.op, write.like.arg))


def _write_in_copy(write: CallWriter, conventions: Conventions, learner: Learner | None, is_pair: bool) -> None:
    direct_result: Instruction = label()
    if learner:
        may_drop = write.found.call.dropped or write.layout.marks_dropping
        onward = direct_result if may_drop else write.section.label_after(write.like)
        write_direct_calls(write, learner.cache, conventions, onward)
    site = Site(conventions, False, learner, guest_at(write.section, write.like))
    write_copy_slow_path(write, site, is_pair, direct_result)
