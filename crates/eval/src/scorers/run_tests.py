"""Runs a reply's code and then its tests, and prints a proof only if they ran to their end and asserted something.

Standard input is a JSON object with `proof`, `prelude`, `code`, `tests` and `entry_point`. The reply finds it empty.
"""

import ast
import contextlib
import doctest
import json
import os
import sys
import types
import typing
import unittest


class CountAssertions(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        return [node, ast.copy_location(ast.parse("__asserted__()").body[0], node)]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.FunctionDef:
        self.generic_visit(node)
        node.body.insert(0, ast.copy_location(ast.parse(f"__began__({node.name!r})").body[0], node))
        return node


def run_tests(source: str, entry_point: str, names: dict[str, typing.Any]) -> int:
    """Returns how many assertions held. Tests that the source does not run itself are called."""
    held: list[None] = []
    called: set[str] = set()
    names.update(__name__="__main__", __asserted__=lambda: held.append(None), __began__=called.add)
    # It would look for the tests elsewhere, and exit.
    vars(unittest)["main"] = lambda *_, **__: None
    tree = ast.fix_missing_locations(CountAssertions().visit(ast.parse(source)))
    exec(compile(tree, "<tests>", "exec"), names)
    defined = [node.name for node in tree.body if isinstance(node, (ast.FunctionDef, ast.ClassDef))]
    for name in defined:
        test = names[name]
        if isinstance(test, type) and issubclass(test, unittest.TestCase):
            for case in unittest.defaultTestLoader.loadTestsFromTestCase(test):
                case.debug()
                held.append(None)
        elif isinstance(test, type) and name.startswith("Test"):
            for method in [method for method in dir(test) if method.startswith("test")]:
                instance = test()
                getattr(instance, "setup_method", lambda: None)()
                getattr(instance, method)()
        elif name == "check" and name not in called:
            test(names[entry_point])
        elif name.startswith("test") and name not in called:
            test()
    return len(held)


def run_examples(text: str, names: dict[str, typing.Any]) -> int:
    """Runs the `>>>` examples and `assert` lines that a prompt shows."""
    lines = [line.strip() for line in text.splitlines() if line.strip() not in ('"""', "'''")]
    examples = doctest.DocTestParser().get_examples("\n".join(lines))
    checks = [line for line in lines if line.startswith("assert ")]
    for example in examples:
        with contextlib.suppress(SyntaxError, ValueError):
            checks.append(f"assert ({example.source.strip()}) == {ast.literal_eval(example.want)!r}")
    return run_tests("\n".join(checks), "", names) if checks else 1


def main() -> None:
    job = json.load(sys.stdin)
    proof, write, leave = job.pop("proof"), os.write, os._exit
    module = sys.modules["solution"] = types.ModuleType("solution")
    names = vars(module)
    names.update({name: getattr(typing, name) for name in typing.__all__})
    with open(os.devnull, "w") as sys.stdout:
        # The prompt may be prose, or may hold the imports and helpers that the reply relies on.
        with contextlib.suppress(Exception):
            exec(job["prelude"], names)
            if job["entry_point"]:
                names.pop(job["entry_point"])
        exec(compile(job["code"], "<reply>", "exec"), names)
        held = run_tests(job["tests"], job["entry_point"], names) if job["tests"] else run_examples(job["shown"], names)
    if not held:
        sys.exit("the tests asserted nothing")
    write(1, proof.encode())
    leave(0)


main()
