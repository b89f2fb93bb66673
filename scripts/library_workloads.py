"""Ordinary uses of outside libraries, on nested input, for `measure-report`. Each is named for its package."""

import ast
import copy
import dataclasses
import inspect
import textwrap
import typing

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


def voluptuous():
    import voluptuous as v

    inner = v.Schema({"c": v.Any(int, [v.All(int, v.Range(0))], {str: v.Any(None, v.Self)})})
    v.Schema({v.Required("a"): [{"b": v.All(inner, v.Any(inner, v.All(dict)))}]})(
        {"a": [{"b": {"c": {"d": {"c": [1]}}}}]}
    )


@dataclasses.dataclass
class Branch:
    name: str
    children: list["Branch"]
    links: dict[str, list[list[int]]]
    parent: typing.Optional["Branch"] = None


Branch.__annotations__.update(typing.get_type_hints(Branch))  # Not every library resolves a name in quotes.
for field in dataclasses.fields(Branch):
    field.type = Branch.__annotations__[field.name]


def branch(depth=3):
    return Branch("a", [branch(depth - 1)], {"k": [[1]]}, branch(depth - 1)) if depth else Branch("b", [], {})


def cattrs():
    import cattrs

    for converter in cattrs.Converter(), cattrs.BaseConverter():
        converter.structure(converter.unstructure(branch()), Branch)


def dacite():
    import dacite

    dacite.from_dict(Branch, dataclasses.asdict(branch()))


def schema():
    from schema import And, Optional, Or, Schema

    rule = Schema({"a": [Or(int, {"b": [Or(int, And(dict, {"c": {"d": list}}))], Optional("e"): str})], "f": dict})
    rule.validate(DATA), repr(rule), Schema({"a": {"b": [{"c": Or(int, str)}]}}).json_schema("x")


def mistletoe():
    import mistletoe
    from mistletoe import ast_renderer, markdown_renderer

    for renderer in mistletoe.HtmlRenderer, ast_renderer.AstRenderer, markdown_renderer.MarkdownRenderer:
        mistletoe.markdown(MARKDOWN, renderer)


def jsonpickle():
    import jsonpickle

    jsonpickle.decode(jsonpickle.encode([branch(), DATA, (1, (2, {(3,)}))]))


def dill():
    import dill

    def outer(value):
        return lambda: value

    dill.loads(dill.dumps([outer(outer(outer(DATA))), branch()])), dill.copy(outer(outer(1)), recurse=True)


def graphql():
    import graphql

    types = graphql.build_schema("input F {f: [F!]} type N {n(f: F): N, l: [[N!]], v: Int} type Query {n: N}")
    node = {"v": 1}
    node.update(n=node, l=[[node]])
    query = "{n {n(f: {f: [{f: [{}]}]}) {l {...P}}}} fragment P on N {n {... on N {l {v}}}}"
    graphql.graphql_sync(types, query, {"n": node}), graphql.print_ast(graphql.parse(query))


def anytree():
    import anytree
    from anytree import exporter, importer

    tree = importer.DictImporter().import_({"name": "a", "children": [{"name": "b", "children": [{"name": "c"}]}]})
    exporter.DictExporter().export(tree), str(anytree.RenderTree(tree)), tree.height, tree.leaves
    list(anytree.PostOrderIter(tree)), anytree.Resolver().glob(tree, "*/*")


def jsonpath_ng():
    from jsonpath_ng.ext import parse

    for text in "a[*].b[*].c.d[0]", "$..h", "a[?(@.b[1].c.d[0] > 1)].e":
        path = parse(text)
        [str(match.full_path) for match in path.find(DATA)], repr(path), path == parse(text)
    parse("f.g.h").update(copy.deepcopy(DATA), 1)


def cssselect():
    import cssselect

    selector = "div > ul li:not(.a.b#c) + p:is(.x.y, b)[k]:first-child"
    cssselect.HTMLTranslator().css_to_xpath(selector)
    [parsed] = cssselect.parse(selector)
    parsed.specificity(), parsed.canonical(), repr(parsed)


def parsy():
    import parsy

    value = parsy.forward_declaration()
    value.become(
        parsy.regex(r"\d+").map(int) | parsy.string("(") >> value.sep_by(parsy.string(" ")) << parsy.string(")")
    )
    value.parse("(1 (2 (3)) 4)")


def pyrsistent():
    import pyrsistent

    frozen = pyrsistent.freeze(DATA)
    pyrsistent.thaw(frozen.transform(["f", "g", "h"], 1)), repr(frozen), hash(frozen), frozen == pyrsistent.freeze(DATA)


def typeguard():
    import typeguard

    typeguard.check_type({"a": [({"b": [(1,)]},)]}, dict[str, list[tuple[dict[str, list[tuple[int | None]]] | None]]])


def commonmark():
    import commonmark

    commonmark.commonmark(MARKDOWN), commonmark.dumpJSON(commonmark.Parser().parse(MARKDOWN))


def simpleeval():
    import simpleeval

    simpleeval.EvalWithCompoundTypes().eval("[[-(1 + -(2 * int(int(3)))) if (1 and (2 or 3)) else 0 for x in [1]]]")


def funcparserlib():
    from funcparserlib.parser import a, finished, forward_decl, many, maybe

    value = forward_decl()
    value.define(a("1") >> int | -a("(") + many(value + -maybe(a(" "))) + -a(")") >> list)
    (value + finished).parse("(1 (1 (1)) 1)")


def arpeggio():
    import arpeggio
    from arpeggio.cleanpeg import ParserPEG

    tree = ParserPEG('value = r"[0-9]+" / ("(" (value ","?)* ")")', "value").parse("(1, (2, (3)), 4)")
    arpeggio.visit_parse_tree(tree, arpeggio.PTNodeVisitor()), str(tree), repr(tree), tree.tree_str()


def trafaret():
    import trafaret as t

    node = t.Forward()
    node << t.Dict({t.Key("a"): t.List(t.Int() | node) & list})
    node.check({"a": [1, {"a": [{"a": []}]}]}), repr(t.Dict(a=t.List(t.Dict(b=t.List(t.Int)))))


def typedload():
    import typedload

    typedload.load(typedload.dump(branch()), Branch)


def markdownify():
    import markdownify

    markdownify.markdownify(HTML)


def liquid():
    import liquid

    text = "{% for x in xs %}{% if x and x.size > 0 or x %}{% for y in x %}{% if y %}{{ y[k[0]] | upcase }}"
    template = liquid.parse(text + "{% endif %}{% endfor %}{% endif %}{% endfor %}")
    template.render({"xs": [[{"a": "b"}]], "k": ["a"]}), str(template)


def dominate():
    from dominate import tags

    page = tags.div(tags.ul(tags.li(tags.p("a"), [[tags.b("b")]])))
    page.render(), page.get(tags.b)


def marko():
    import marko
    from marko import ast_renderer, md_renderer

    for renderer in marko.HTMLRenderer, ast_renderer.ASTRenderer, md_renderer.MarkdownRenderer:
        marko.Markdown(renderer=renderer)(MARKDOWN)


def json5():
    import json5

    json5.loads(json5.dumps(DATA))


def asteval():
    import asteval

    source = (
        "def f(n):\n for i in [1]:\n  if n:\n   return [[-(n * (1 + f(n - 1)[0][0]))]]\n return [[{1: {2: 0}}[1][2]]]"
    )
    asteval.Interpreter()(source + "\nf(3)", raise_errors=True)


def colander():
    import colander as c

    node, value = c.SchemaNode(c.Int(), name="a"), 1
    for _ in range(3):
        node, value = c.SchemaNode(c.Mapping(), c.SchemaNode(c.Sequence(), node, name="a"), name="a"), {"a": [value]}
    node.clone().bind().deserialize(node.serialize(value)), node.flatten(value)


def dataclasses_json():
    from dataclasses_json import dataclass_json

    described = dataclass_json(Branch)
    described.from_json(branch().to_json())


def construct():
    import construct as c

    leaf = c.Struct("n" / c.Byte, "items" / c.Array(c.this.n * 1 + 0, c.Array(1, c.Int16ub)))
    layout = c.Struct("a" / c.Prefixed(c.Byte, c.Struct("b" / c.Sequence(c.Sequence(leaf)))))
    parsed = layout.parse(layout.build({"a": {"b": [[{"n": 1, "items": [[2]]}]]}}))
    str(parsed), parsed == parsed.copy(), c.Struct("a" / c.Struct("b" / c.Byte)).sizeof()


def genshi():
    from genshi.template import MarkupTemplate

    body = '<p py:for="x in [[1, 2]]"><b py:for="y in x" py:if="y"><i py:if="x">${(y + (1 * -y))}</i></b></p>'
    MarkupTemplate(f'<div xmlns:py="http://genshi.edgewall.org/">{body}</div>').generate().select("p//i").render()


def pystache():
    import pystache

    renderer = pystache.Renderer(partials={"node": "{{name}}{{#children}}{{#name}}{{>node}}{{/name}}{{/children}}"})
    renderer.render("{{>node}}", branch())


def peewee():
    import peewee as p

    class Row(p.Model):
        value = p.IntegerField()

        class Meta:
            database = p.SqliteDatabase(":memory:")

    Row.create_table()
    inner = Row.select(Row.id).where(Row.id.in_(Row.select(Row.id).where((Row.value + 1) * 2 > 3)))
    list(Row.select(p.fn.abs(p.fn.abs(Row.value))).where(Row.id.in_(inner) & ~((Row.value == 1) | (Row.value == 2))))


def omegaconf():
    from omegaconf import OmegaConf

    config = OmegaConf.create({**DATA, "x": "${y}", "y": "${a.1.e}"})
    merged = OmegaConf.merge(config, DATA)
    OmegaConf.to_container(merged, resolve=True), OmegaConf.resolve(copy.deepcopy(merged)), merged == config


def parsimonious():
    from parsimonious import Grammar, NodeVisitor

    class Leaves(NodeVisitor):
        def generic_visit(self, node, children):
            return children or node.text

    grammar = Grammar('value = number / ("(" (value " "?)* ")")\nnumber = ~"[0-9]+"')
    tree = grammar.parse("(1 (2 (3)) 4)")
    Leaves().visit(tree), str(tree), repr(tree), str(grammar), tree == grammar.parse("(1 (2 (3)) 4)")


def jsondiff():
    import jsondiff

    other = copy.deepcopy(DATA)
    other["a"][1]["b"][1]["c"]["d"][1].append(6)
    jsondiff.patch(DATA, jsondiff.diff(DATA, other)), jsondiff.diff(DATA, other, syntax="symmetric", dump=True)


def box():
    from box import Box

    value = Box(DATA, box_dots=True)
    value.merge_update(DATA), value["f.g.h"], value.to_dict(), repr(value), copy.deepcopy(value)


def pypika():
    from pypika import Query, Table, functions

    table = Table("t")
    inner = Query.from_(Query.from_(table).select("a", "b")).select("a")
    query = Query.from_(table).select(functions.Abs(functions.Abs((table.a + 1) * 2)))
    str(query.where(table.a.isin(inner) & ((table.b == 1) | (table.b == 2))))


TUNED_ON = [
    sqlglot, jinja2, mistune, docutils, pyparsing, lark, yaml, jsonschema, tomlkit, pycparser, bs4, markdown, glom,
    markdown_it, parso, rich, marshmallow, jmespath, sqlparse, pyflakes, astroid, cerberus, deepdiff, mako, soupsieve,
    pygments, html5lib, networkx, sympy, voluptuous, cattrs, dacite, schema, mistletoe, jsonpickle, dill, graphql,
    anytree, jsonpath_ng, cssselect, parsy, pyrsistent, typeguard, commonmark, simpleeval, funcparserlib, arpeggio,
    trafaret, typedload, markdownify, liquid, dominate,
]  # fmt: skip
HELD_OUT = [
    marko, json5, asteval, colander, dataclasses_json, construct, genshi, pystache, peewee, omegaconf, parsimonious,
    jsondiff, box, pypika,
]  # fmt: skip
