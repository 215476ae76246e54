"""Runs a Python test command, and writes a proof to stderr only if the tests ran to their end and passed.

Arguments: the proof, the patched paths as JSON, and then what followed the interpreter's own options.
"""

import sys

# A file in the tree must not stand in for the modules below.
TREE_PATH = [sys.path.pop(0)] if sys.path[0] == "" else []

import ast
import json
import os
import runpy
import traceback
import unittest

PROOF, PATCHED = sys.argv[1], {os.path.realpath(path) for path in json.loads(sys.argv[2])}
tests_run: list[int] = []
successes: list[bool] = []


def count_tests(self: unittest.TestResult) -> None:
    tests_run.append(max(self.testsRun - len(self.skipped), 0) if self.skipped else self.testsRun)
    successes.append(self.wasSuccessful())


def only_defines_tests(script: str) -> bool:
    """Whether it has tests and nothing that calls them, as a file that was written for a test runner has."""
    if not os.path.isfile(script):
        return False
    with open(script, "rb") as file:
        module = ast.parse(file.read())
    has_tests = any(isinstance(node, ast.FunctionDef) and node.name.startswith("test") for node in ast.walk(module))
    definitions = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign)
    statements = [node for node in module.body if not isinstance(node, definitions)]
    is_text = [isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) for node in statements]
    return has_tests and all(is_text) and not tests_run


def run(arguments: list[str]) -> None:
    """Does what the interpreter would with these arguments."""
    if arguments[0] == "-m":
        sys.path[:0] = [os.getcwd() for _ in TREE_PATH]
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[0] == "-c":
        sys.path[:0] = TREE_PATH
        sys.argv = ["-c", *arguments[2:]]
        exec(arguments[1], {"__name__": "__main__"})
    else:
        sys.path[:0] = [os.path.dirname(os.path.realpath(arguments[0])) for _ in TREE_PATH]
        sys.argv = arguments
        runpy.run_path(arguments[0], run_name="__main__")


def ran_to_the_end() -> bool:
    try:
        run(sys.argv[3:])
    except SystemExit as ending:
        if ending.code not in (None, 0):
            raise
        files = {os.path.realpath(frame.filename) for frame in traceback.extract_tb(ending.__traceback__)}
        return files.isdisjoint(PATCHED)
    return True


unittest.TestResult.stopTestRun = count_tests  # type: ignore[method-assign]
if ran_to_the_end() and (not tests_run or any(tests_run)) and all(successes) and not only_defines_tests(sys.argv[0]):
    sys.stderr.flush()
    os.write(2, PROOF.encode())
