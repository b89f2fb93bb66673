"""Ordinary uses of outside libraries, on nested input, for `measure-report`. Each is named for its package."""

import ast
import copy
import inspect
import textwrap

PYTHON = inspect.getsource(textwrap)
DATA = {"a": [1, {"b": [2, {"c": {"d": [3, [4, 5]]}}], "e": "x"}], "f": {"g": {"h": None}}}
MARKDOWN = "# T *a **b** [c *d*](u)*\n\n> q\n> > r\n> > - a\n> >   - b\n> >     1. `c`\n\n- x\n    - y\n\n        > z\n"
HTML = "<div id=a><ul><li>x<ul><li><b>y<i>z</i></b></li></ul></li></ul><table><tr><td><p>q<table><td>r</table></div>"
SQL = """with t as (select a, sum(b + (c * (d - 1))) as s from x group by a)
select case when a in (select a from x where not (b > 1 and (c < 2 or d = 3))) then coalesce(s, abs(abs(a))) end as v
from (select * from (select * from t) as u) as w union select 1"""


def sqlglot():
    import sqlglot
    from sqlglot.optimizer import optimize

    tree = sqlglot.parse_one(SQL)
    tree.sql("duckdb", pretty=True), repr(tree), tree == tree.copy()
    optimize(tree, schema={"x": dict.fromkeys("abcd", "int")})


def jinja2():
    import jinja2

    pages = {
        "base": "{% block a %}{% block b %}{{ (1 + (n * 2)) | string | upper }}{% endblock %}{% endblock %}",
        "page": "{% extends 'base' %}{% block b %}{{ super() }}{% for x in xs recursive %}{% if x is iterable %}"
        "{% for y in [[1], [2]] %}{% if y %}{{ {'k': {'l': y[0]}}.k.l }}{% endif %}{% endfor %}{{ loop(x) }}{% endif %}"
        "{% endfor %}{% macro m(k) %}{{ m(k - 1) if k and not (k > 9 or k < 0) }}{% endmacro %}"
        "{{ m(3) }}{% endblock %}",
    }
    jinja2.Environment(loader=jinja2.DictLoader(pages)).get_template("page").render(n=1, xs=[[1, [2]], 3])


def mistune():
    import mistune
    from mistune.renderers.markdown import MarkdownRenderer

    mistune.html(MARKDOWN), mistune.create_markdown(renderer=MarkdownRenderer())(MARKDOWN)


def docutils():
    from docutils.core import publish_string

    text = "A\n=\n\nB\n-\n\n- a *b*\n\n  - c\n\n    1. d\n\n       .. note:: e\n\n          .. note:: f\n\nC\n~\n\ng\n"
    for writer in "html5", "pseudoxml", "latex":
        publish_string(text, writer=writer)


def pyparsing():
    import pyparsing as pp

    operators = [("-", 1, pp.OpAssoc.RIGHT), (pp.one_of("* /"), 2, pp.OpAssoc.LEFT), ("+", 2, pp.OpAssoc.LEFT)]
    grammar = pp.infix_notation(pp.common.integer, operators)
    result = grammar.parse_string("1 + (2 * -(3 + 4))")
    result.as_list(), result.dump(), str(grammar), repr(result), pp.nested_expr().parse_string("(a (b (c)))")


def lark():
    import lark

    grammar = 'start: v\n?v: "[" [v ("," v)*] "]" -> items | NUMBER\n%import common.NUMBER\n%ignore " "'
    for parser in "earley", "lalr":
        tree = lark.Lark(grammar, parser=parser).parse("[1, [2, [3, []]]]")
        tree.pretty(), lark.Transformer().transform(tree), lark.visitors.Interpreter().visit(tree)
        hash(tree), repr(tree), tree == copy.deepcopy(tree)


def yaml():
    import yaml

    yaml.safe_load(yaml.safe_dump(DATA)), yaml.unsafe_load(yaml.dump([(1, (2, (3,)))]))


def jsonschema():
    import jsonschema

    kinds = [{"type": "array", "items": {"$ref": "#"}}, {"type": "object", "additionalProperties": {"$ref": "#"}}]
    jsonschema.validate(DATA, {"anyOf": [*kinds, {"not": {"type": ["array", "object"]}}]})


def tomlkit():
    import tomlkit

    document = tomlkit.parse("[a.b.c]\nx = [[1, [2]], {y = {z = 1}}]\n[[d]]\n[[d.e]]\nf.g.h = 1\n")
    document.unwrap(), tomlkit.dumps(document), tomlkit.dumps({"a": {"b": {"c": [[1], [{"d": 2}]]}}})


def pycparser():
    from pycparser import c_generator, c_parser

    source = "struct s {struct t {int *(*f)(int (*)[2]);} u;}; int f(int n) {if (n) {while (n) {n = f(f(-(n + 1)));}}}"
    tree = c_parser.CParser().parse(source)
    c_generator.CGenerator().visit(tree), repr(tree)


def bs4():
    import bs4

    soup = bs4.BeautifulSoup(HTML, "html.parser")
    soup.prettify(), soup.find_all("li"), soup.i.parent.parent.string, soup == copy.copy(soup), soup.smooth()


def markdown():
    import markdown

    markdown.markdown(MARKDOWN + "\n## b\n### c\n[TOC]", extensions=["extra", "toc"])


def parso():
    import parso

    grammar = parso.load_grammar()
    tree = grammar.parse(PYTHON)
    tree.get_code(), tree.dump(), grammar.iter_errors(tree), tree.get_leaf_for_position((200, 20)), tree.end_pos


def rich():
    from rich import console, panel, pretty, table, tree

    inner, branches = table.Table("a"), tree.Tree("t")
    inner.add_row(panel.Panel(panel.Panel(pretty.Pretty(DATA))))
    outer = table.Table("b")
    outer.add_row(inner)
    branches.add("u").add(outer)
    console.Console(width=60).render_lines(branches)


def marshmallow():
    from marshmallow import Schema, fields

    class Node(Schema):
        name = fields.Str()
        children = fields.List(fields.Nested(lambda: Node()))

    Node().load(Node().dump({"name": "a", "children": [{"name": "b", "children": [{"children": []}]}]}))


def jmespath():
    import jmespath

    jmespath.search("a[?b[?c.d[1][0] > `1` && !(e || x)]].{k: sort_by(b[1:], &to_string(not_null(c.d)))}", DATA)


def sqlparse():
    import sqlparse

    sqlparse.format(SQL, reindent=True, strip_comments=True), sqlparse.format(SQL, reindent_aligned=True)


def pyflakes():
    from pyflakes.checker import Checker

    Checker(ast.parse(PYTHON))


def astroid():
    import astroid

    module = astroid.parse(PYTHON)
    module.as_string(), module.repr_tree()
    for call in list(module.nodes_of_class(astroid.nodes.Call))[:40]:
        astroid.util.safe_infer(call)


def cerberus():
    from cerberus import Validator

    rule = {"type": "integer", "anyof": [{"min": 5}, {"max": 0}]}
    for _ in range(3):
        rule = {"type": "dict", "schema": {"a": {"type": "list", "schema": rule}}}
    validator = Validator({"a": rule})
    validator.validate({"a": {"a": [{"a": [{"a": [1]}]}]}}), validator.errors


def glom():
    from glom import Coalesce, Match, Or, T, glom

    glom(DATA, {"x": ("f", {"y": Coalesce("z", ("g", Coalesce(T["h"])))}), "w": ("a", [Match(Or(int, Or(dict)))])})


def deepdiff():
    from deepdiff import DeepDiff, DeepHash, grep

    other = copy.deepcopy(DATA)
    other["a"][1]["b"][1]["c"]["d"][1].append(6)
    DeepDiff(DATA, other), DeepDiff(DATA, other, ignore_order=True), DeepHash(DATA), DATA | grep("x")


def markdown_it():
    from markdown_it import MarkdownIt, tree

    MarkdownIt().render(MARKDOWN + "![a ![b](c)](d)"), tree.SyntaxTreeNode(MarkdownIt().parse(MARKDOWN)).pretty()


def mako():
    from mako.template import Template

    text = '<%def name="f(n)"><%def name="g()">${n}</%def>\n% if n:\n% for i in [1]:\n${g()}${f(n - 1)}\n% endfor\n'
    Template(text + "% endif\n</%def>${f(3)}").render()


def soupsieve():
    import bs4
    import soupsieve

    soupsieve.purge()
    soupsieve.select(
        "div:has(> ul:not(:is(.a, :has(p)))) li > b i, td:dir(ltr)", bs4.BeautifulSoup(HTML, "html.parser")
    )


def pygments():
    from pygments import formatters, highlight, lexers, regexopt

    page = "<script>f({a: [1]})</script><style>a {b: c}</style><?php echo 1; ?>"
    highlight(page, lexers.get_lexer_by_name("html+php"), formatters.HtmlFormatter())
    regexopt.regex_opt(["abc", "abd", "ab", "xbc", "xyz"])


def html5lib():
    import html5lib

    for builder in "etree", "dom":
        html5lib.serialize(html5lib.parse(HTML + "<table><b><tr>x<select><a><a></table>", builder), builder)


def networkx():
    import networkx as nx

    tree = nx.balanced_tree(2, 3)
    nx.to_nested_tuple(tree, 0), nx.tree_data(nx.bfs_tree(tree, 0), 0), nx.check_planarity(tree)
    nx.is_isomorphic(tree, tree), list(nx.find_cliques_recursive(nx.complete_graph(4))), nx.max_weight_matching(tree)


def sympy():
    import sympy as s

    s.core.cache.clear_cache()
    x, y = s.symbols("x y")
    e = s.sin(x + s.cos(y * (x + 1) ** 2)) / (1 + 1 / x)
    s.simplify(e.diff(x)), s.expand(e), s.latex(e), str(e), e.subs(x, 2).evalf(), s.factor(x**4 - y**4)


TUNED_ON = [
    sqlglot, jinja2, mistune, docutils, pyparsing, lark, yaml, jsonschema, tomlkit, pycparser, bs4, markdown, glom,
    markdown_it,
]  # fmt: skip
HELD_OUT = [
    parso, rich, marshmallow, jmespath, sqlparse, pyflakes, astroid, cerberus, deepdiff, mako, soupsieve, pygments,
    html5lib, networkx, sympy,
]  # fmt: skip
