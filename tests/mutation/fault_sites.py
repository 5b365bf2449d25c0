"""Finds every place in a C file where a fault can be planted."""

import difflib
import re
from dataclasses import dataclass

import tree_sitter_c
from tree_sitter import Language, Parser

KINDS = ("negate", "boundary", "drop")

_LANGUAGE = Language(tree_sitter_c.language())
_OPERATOR_FLIPS = {
    b"==": {"negate": b"!="},
    b"!=": {"negate": b"=="},
    b"<": {"negate": b">=", "boundary": b"<="},
    b"<=": {"negate": b">", "boundary": b"<"},
    b">": {"negate": b"<=", "boundary": b">="},
    b">=": {"negate": b"<", "boundary": b">"},
}
# These are < and > for sequence numbers.
_CALL_FLIPS = {
    b"seq_before": {"negate": b"!seq_before", "boundary": b"!seq_after"},
    b"seq_after": {"negate": b"!seq_after", "boundary": b"!seq_before"},
}
# What needs the preprocessor or GNU C: attributes, container_of's type, and a list of X macros.
_BEYOND_GRAMMAR = re.compile(
    rb"__always_inline|__noinline|__attribute__\(\((fallthrough|aligned\(\d+\))\)\)"
    rb"|struct(?= \w+,)|\w+\(X\)(?=\n)|EACH_SLOT\(\w+\)"
)
_JUMPS = ("break_statement", "continue_statement", "goto_statement", "return_statement")


@dataclass(frozen=True)
class Site:
    path: str
    line: int
    function: str
    kind: str
    start: int
    end: int
    replacement: bytes

    @property
    def key(self):
        return f"{self.path}:{self.start}:{self.kind}"

    def plant(self, source):
        return source[: self.start] + self.replacement + source[self.end :]

    def diff(self, source):
        texts = (text.decode().splitlines() for text in (source, self.plant(source)))
        return "\n".join(list(difflib.unified_diff(*texts, n=1, lineterm=""))[3:])


def parse(source):
    blanked = _BEYOND_GRAMMAR.sub(lambda match: b" " * len(match[0]), source)
    return Parser(_LANGUAGE).parse(blanked).root_node


def descendants(node):
    yield node
    for child in node.children:
        yield from descendants(child)


def name_of(definition):
    """Of a function or a macro."""
    part = definition.child_by_field_name("declarator") or definition.child_by_field_name("name")
    return next(node.text.decode() for node in descendants(part) if node.type == "identifier")


def _faults(node, body):
    """The node to replace, and its replacement for each kind of fault."""
    if node.type == "binary_expression":
        operator = node.child_by_field_name("operator")
        return operator, _OPERATOR_FLIPS.get(operator.text, {})
    if node.type == "call_expression":
        callee = node.child_by_field_name("function")
        return callee, _CALL_FLIPS.get(callee.text, {})
    # Without its last return a function's value is undefined, which is too easy a catch.
    if node.type == "return_statement" and node.parent == body:
        return node, {}
    if node.type in _JUMPS or (node.type == "expression_statement" and node.named_child_count):
        return node, {"drop": b";"}
    return node, {}


def find_sites(path, source):
    sites = []
    for function in descendants(parse(source)):
        if function.type != "function_definition":
            continue
        name, body = name_of(function), function.child_by_field_name("body")
        for node in descendants(body):
            part, faults = _faults(node, body)
            line = source.count(b"\n", 0, part.start_byte) + 1 if faults else 0
            sites += [
                Site(path, line, name, kind, part.start_byte, part.end_byte, replacement)
                for kind, replacement in faults.items()
            ]
    return sites
